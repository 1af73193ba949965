#include "pages/cow.h"

#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/columns.h"
#include "report/command.h"
#include "runtime/runtime.h"

#include <string.h>

#define NO_LINES "pages are counted, but no lines: %s"

#define COPIED 0 // the column

static const struct column columns[] = {
    [COPIED] = {.key = "copied_bytes",
                .title = "COPIED",
                .type = COLUMN_BYTES,
                .words = "bytes size",
                .help = "copied on write since `cow start`"},
    LOCATION_COLUMN(.help = "the line that wrote"),
    FRAMES_COLUMN,
};

static void deinit_tracker(void *slot)
{
    cow_destroy(*(struct cow **)slot);
}

static const struct slot_type tracker_slot = {.size = sizeof(struct cow *), .deinit = deinit_tracker};

static struct cow **tracker_of(struct target *target)
{
    return target_slot(target, &tracker_slot);
}

static void leave(struct target *target)
{
    if (*tracker_of(target))
        cow_stop(*tracker_of(target));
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
        uint64_t key = key_of(stack);
        if (!map_get(&rows, key)) {
            TABLE_ROW(table, NUMBER(0), STACK(stack), STACK(stack));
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
        stack->location = xasprintf("(unattributed) in %s", item->mapping);
        TABLE_ROW(table, NUMBER(item->bytes), STACK(stack), STACK(stack));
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

static bool report(const struct request *request, struct table *table, struct error *err)
{
    struct target *target = request->target;
    if (!target_can(target, TARGET_LIVE))
        return request_is_running(request, "`cow`", err);
    if (!*tracker_of(target))
        return error_set(err, "copies are not being followed") || error_remedy(err, "begin with `cow start`");
    SCOPED(cow_stats_deinit) struct cow_stats stats;
    cow_read(*tracker_of(target), &stats);
    if (target_is_running(target))
        modules_refresh(&target->modules, ERROR_LOGGED);
    if (!add_sites(target, &stats, table))
        return error_cancelled(err);
    add_unattributed(&stats, table);
    add_notes(target, &stats, table);
    return true;
}

static bool start(const struct request *request, struct table *table, struct error *err)
{
    struct target *target = request->target;
    target_slot_clear(target, &tracker_slot);
    *tracker_of(target) = cow_start(&target->process, err);
    if (!*tracker_of(target))
        return false;
    table_note(table, "following the copies of pid %d; `cow` shows them", target->process.pid);
    if (cow_refusal(*tracker_of(target)))
        table_note(table, NO_LINES, error_text(cow_refusal(*tracker_of(target))).text);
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
