#include "pages/cow.h"

#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/columns.h"
#include "report/command.h"
#include "runtime/collector_code.h"

#include <string.h>

#define NO_LINES "pages are counted, but no lines: %s"

#define COPIED 0 // the column

static const struct column columns[] = {
    [COPIED] = {.key = "copied_bytes",
                .title = "COPIED",
                .type = COLUMN_BYTES,
                .words = "bytes size",
                .help = "copied on write since `cow start`"},
    {.key = "writer",
     .title = "WRITER",
     .type = COLUMN_TEXT,
     .sparse = true,
     .help = "in Ruby and Python: the garbage `collector`, or the `program`"},
    LOCATION_COLUMN(.help = "the line that wrote"),
    FRAMES_COLUMN,
};

struct tracker {
    struct cow *cow;
    struct collector_code collector; // found at the start, since the process may end before the report
    struct error no_collector;       // why it is empty, for a runtime that has a signature
    bool has_collector;
};

static void deinit_tracker(void *slot)
{
    struct tracker *tracker = slot;
    cow_destroy(tracker->cow);
    collector_code_deinit(&tracker->collector);
}

static const struct slot_type tracker_slot = {.size = sizeof(struct tracker), .deinit = deinit_tracker};

static struct tracker *tracker_of(struct target *target)
{
    return target_slot(target, &tracker_slot);
}

static void leave(struct target *target)
{
    if (tracker_of(target)->cow)
        cow_stop(tracker_of(target)->cow);
}

static const struct extension tracking = {.stage = STAGE_SERVING, .leave = leave};
REGISTER(extensions, tracking);

// memcpy, read and free write where they are told to: the line to blame is their caller's.
static bool writes_for_caller(const struct frame *frame)
{
    const char *module = text_basename(frame->module ?: ""), *function = frame->function ?: "";
    function += strspn(function, "_");
    static const char *const functions[] = {"memcpy", "memmove", "memset", "mempcpy",
                                            "strcpy", "strncpy", "bzero"};
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (text_starts(function, functions[i]) && strchr("_", function[strlen(functions[i])]))
            return true;
    return text_starts(module, "libc.so") || text_starts(module, "libc-2.") ||
           text_starts(module, "ld-musl-");
}

static struct stack *name_site(struct target *target, const struct copy_site *site, struct table *table)
{
    struct stack *stack = table_stack(table);
    for (const struct code_address *code = site->frames; code < site->frames + site->depth; code++)
        symbolizer_append(&target->symbolizer,
                          code->module ? modules_intern(&target->modules, code->module) : NULL, code->address,
                          &stack->frames);
    bool blames_one = false;
    vec_each (frame, &stack->frames)
        blames_one |= !frame->wrapper && !writes_for_caller(frame);
    vec_each (frame, &stack->frames)
        frame->wrapper |= blames_one && writes_for_caller(frame);
    return stack;
}

// Many instructions make up a line, and many more the memset that it calls. They share a row.
static uint64_t key_of(struct stack *stack)
{
    uint64_t key = 0;
    const struct frame *end = stack->frames.items + stack->frames.count;
    for (const struct frame *frame = stack_blamed(stack); frame && frame < end; frame++) {
        scoped_free char *text = frame_describe(frame);
        key = map_hash(key, text, strlen(text) + 1);
    }
    return key;
}

// The innermost frame that tells decides: a collection may run a finalizer, and an allocation a collection.
// Code in no module is a JIT's, which a collector does not call.
static enum code_owner writer_of(const struct collector_code *collector, const struct copy_site *site)
{
    if (!collector->ranges.count || !site->depth)
        return OWNER_DOUBTFUL;
    for (size_t i = 0; i < site->depth; i++) {
        enum code_owner owner = collector_code_owner(collector, site->frames[i].address - 1);
        if (owner != OWNER_EITHER)
            return owner;
    }
    return site->complete || (site->depth > 1 && !site->frames[site->depth - 1].module) ? OWNER_PROGRAM
                                                                                        : OWNER_DOUBTFUL;
}

static const char *const writer_names[] = {[OWNER_COLLECTOR] = "collector", [OWNER_PROGRAM] = "program"};

static int compare_totals(const void *left, const void *right)
{
    return COMPARE(((const struct cow_total *)right)->bytes, ((const struct cow_total *)left)->bytes);
}

static bool add_sites(struct target *target, struct cow_stats *stats, struct table *table)
{
    SCOPED(map_deinit) struct map rows = {0}; // to the row's number plus 1
    vec_sort(&stats->sites, compare_totals);
    vec_each (total, &stats->sites) {
        if (!progress_step("naming stacks", (uint64_t)(total - stats->sites.items), stats->sites.count))
            return false;
        struct stack *stack = name_site(target, total->site, table);
        enum code_owner writer = writer_of(&tracker_of(target)->collector, total->site);
        uint64_t key = map_hash(key_of(stack), &writer, sizeof writer);
        if (!map_get(&rows, key)) {
            TABLE_ROW(table, NUMBER(0), TEXT(writer_names[writer]), STACK(stack), STACK(stack));
            map_put(&rows, key, (void *)table_rows(table));
        }
        table_row(table, (uintptr_t)map_get(&rows, key) - 1)[COPIED].number += (int64_t)total->bytes;
        if (total->site->cut)
            table_note(table, "some stacks are deeper than a sample holds, and lack their outermost frames");
    }
    return true;
}

static void add_unattributed(const struct cow_stats *stats, struct table *table)
{
    vec_each (item, &stats->unattributed) {
        struct stack *stack = table_stack(table);
        stack_set_location(stack, table_text(table, "(unattributed) in %s", item->mapping));
        TABLE_ROW(table, NUMBER(item->bytes), TEXT(NULL), STACK(stack), STACK(stack));
    }
    if (stats->unattributed.count && !stats->refusal)
        table_note(table, "unattributed pages were copied with no fault that we saw: %s",
                   stats->lost_faults   ? "its sample was lost, or the kernel wrote to them"
                   : stats->sees_kernel ? "by direct I/O, a debugger or the like"
                                        : "by a system call such as read, which only sudo would show");
}

static void add_notes(const struct target *target, const struct cow_stats *stats, struct table *table)
{
    table->estimated = !stats->exact;
    table->incomplete = stats->lost_faults || stats->refusal;
    if (stats->refusal)
        table_note(table, NO_LINES, error_text(stats->refusal).text);
    if (stats->lost_faults)
        table_note(table, "lost %s samples, which came faster than we could take them",
                   format_count((int64_t)stats->lost_faults).text);
    if (!stats->exact)
        table_note(table,
                   "without CAP_SYS_ADMIN (sudo) these are estimates: a page that the other process has only "
                   "just let go of can be taken for a copy");
    if (target_runtime(target) && target_runtime(target)->scripts)
        table_note(table, "these are the native frames of the %s interpreter, not the script's lines",
                   target_runtime(target)->name);
}

static void note_writers(const struct tracker *tracker, const struct cow_stats *stats, struct table *table)
{
    if (!tracker->has_collector || stats->refusal)
        return;
    if (!tracker->collector.ranges.count) {
        table_note(table, "the collector is not told from the program: %s",
                   error_text(&tracker->no_collector).text);
        return;
    }
    uint64_t bytes[OWNER_PROGRAM + 1] = {0};
    vec_each (total, &stats->sites)
        bytes[writer_of(&tracker->collector, total->site)] += total->bytes;
    vec_each (item, &stats->unattributed)
        bytes[OWNER_DOUBTFUL] += item->bytes;
    scoped_free char *rest =
        xasprintf("; for %s no stack tells which", format_size((int64_t)bytes[OWNER_DOUBTFUL]).text);
    table_note(table, "the collector copied %s and the program %s%s",
               format_size((int64_t)bytes[OWNER_COLLECTOR]).text,
               format_size((int64_t)bytes[OWNER_PROGRAM]).text, bytes[OWNER_DOUBTFUL] ? rest : "");
}

static bool report(const struct request *request, struct table *table, struct error *err)
{
    struct target *target = request->target;
    if (!target_can(target, TARGET_LIVE))
        return request_is_running(request, "`cow`", err);
    if (!tracker_of(target)->cow)
        return error_set(err, "copies are not being followed") || error_remedy(err, "begin with `cow start`");
    SCOPED(cow_stats_deinit) struct cow_stats stats;
    cow_read(tracker_of(target)->cow, &stats);
    if (target_is_running(target))
        modules_refresh(&target->modules, ERROR_LOGGED);
    if (!add_sites(target, &stats, table))
        return error_cancelled(err);
    add_unattributed(&stats, table);
    note_writers(tracker_of(target), &stats, table);
    add_notes(target, &stats, table);
    return true;
}

static void find_collector(struct target *target, struct tracker *tracker)
{
    const struct collector_signature *signature = collector_signature_of(target_runtime(target));
    tracker->has_collector = signature;
    if (signature && modules_refresh(&target->modules, &tracker->no_collector))
        collector_code_find(&target->modules, signature, &tracker->collector, &tracker->no_collector);
}

static bool start(const struct request *request, struct table *table, struct error *err)
{
    struct target *target = request->target;
    target_slot_clear(target, &tracker_slot);
    tracker_of(target)->cow = cow_start(&target->process, err);
    if (!tracker_of(target)->cow)
        return false;
    find_collector(target, tracker_of(target));
    table_note(table, "following the copies of pid %d; `cow` shows them", target->process.pid);
    if (cow_refusal(tracker_of(target)->cow))
        table_note(table, NO_LINES, error_text(cow_refusal(tracker_of(target)->cow)).text);
    return true;
}

static bool stop(const struct request *request, struct table *table, struct error *err)
{
    leave(request->target);
    return report(request, table, err);
}

static const struct command cow = {
    .name = "cow",
    .help = "which lines have had shared pages copied",
    .topic = TOPIC_PAGES,
    .sort = "copied_bytes",
    COLUMNS(columns),
    .run = report,
};
REGISTER(commands, cow);

static const struct command cow_start_command = {
    .name = "cow start",
    .help = "follow copy-on-write, from zero",
    .topic = TOPIC_PAGES,
    .flags = NEEDS_PROCESS | CONTROLS | SILENT,
    COLUMNS(columns),
    .run = start,
};
REGISTER(commands, cow_start_command);

static const struct command cow_stop_command = {
    .name = "cow stop",
    .help = "stop following it, and show the result",
    .topic = TOPIC_PAGES,
    .flags = CONTROLS,
    .sort = "copied_bytes",
    COLUMNS(columns),
    .run = stop,
};
REGISTER(commands, cow_stop_command);
