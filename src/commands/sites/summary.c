#include "analysis/latest_objects.h"
#include "analysis/workers.h"
#include "base/units.h"
#include "commands/columns.h"
#include "commands/notes.h"
#include "inspection/oom_kill.h"
#include "launch/child_memory.h"
#include "report/command.h"

#include <string.h>

static const struct column columns[] = {
    RSS_COLUMN,
    LIVE_BYTES_COLUMN(),
    LIVE_BLOCKS_COLUMN(),
    {.key = "peak_bytes",
     .title = "PEAK",
     .type = COLUMN_BYTES,
     .help = "the most that was live; `sites peak` shows who held it"},
    {.key = "total_bytes", .title = "TOTAL", .type = COLUMN_BYTES, .help = "ever allocated"},
    {.key = "allocs", .title = "ALLOCS", .type = COLUMN_COUNT, .help = "allocations"},
    {.key = "frees", .title = "FREES", .type = COLUMN_COUNT, .help = "frees of those"},
    {.key = "mmap_bytes",
     .title = "MMAP",
     .type = COLUMN_BYTES,
     .help = "mapped outside the allocator and not yet unmapped"},
};

static const struct column runtime_columns[] = {
    {.key = "heap_bytes", .title = "HEAP", .type = COLUMN_BYTES, .help = "the size of the runtime's heap"},
    {.key = "heap_used_bytes",
     .title = "HEAP USED",
     .type = COLUMN_BYTES,
     .help = "of that, in objects, collected or not"},
    {.key = "object_total_bytes",
     .title = "OBJECT BYTES",
     .type = COLUMN_BYTES,
     .help = "ever allocated in objects"},
    {.key = "object_total_count", .title = "OBJECTS", .type = COLUMN_COUNT, .help = "objects ever allocated"},
    {.key = "collections", .title = "COLLECTIONS", .type = COLUMN_COUNT, .help = "garbage collections"},
    {.key = "resizes", .title = "RESIZES", .type = COLUMN_COUNT, .help = "changes of the heap's size"},
    {.key = "types", .title = "TYPES", .type = COLUMN_COUNT, .help = "distinct types, in the latest `types`"},
    {.key = "backtraces",
     .title = "BACKTRACES",
     .type = COLUMN_COUNT,
     .help = "distinct pairs of a type and a stack"},
};

// The last cells of the table's one row.
static void set_runtime_cells(struct table *table, const struct object_stats *latest)
{
    const struct heap_totals *totals = &latest->totals;
    const union cell cells[COUNT_OF(runtime_columns)] = {
        NUMBER(totals->heap_bytes),
        NUMBER(totals->used_bytes),
        NUMBER(totals->allocated_bytes),
        NUMBER(totals->allocated_objects),
        NUMBER(totals->collections),
        NUMBER(totals->resizes),
        NUMBER(latest->types_generation ? (int64_t)latest->types.rows.count : UNKNOWN),
        NUMBER(latest->backtraces_generation ? (int64_t)latest->backtraces.rows.count : UNKNOWN),
    };
    memcpy(table_row(table, 0) + COUNT_OF(columns), cells, sizeof cells);
    if (latest->backtraces.notes.estimated) {
        table->estimated = true;
        table_note(table, "the objects ever allocated are estimates from sampling");
    }
}

static void note_larger_child(struct table *table, struct target *target)
{
    uint64_t bytes = child_memory_larger_bytes(target);
    if (bytes)
        table_note(table, "a child of the command reached %s of RSS, much more than the command itself%s",
                   format_size((double)bytes).text,
                   target->options->trace.follow_forks ? "" : "; --follow-forks traces the children too");
}

static bool summarise_saved(struct target *target, struct table *table, struct error *err)
{
    scoped_space struct space space;
    if (!space_open(&space, &target->modules, (struct space_options){0}, err))
        return false;
    uint64_t bytes = 0;
    vec_each (mapping, &space.smaps.maps.list)
        if (!agent_mappings_at(&space.agent_mappings, mapping->start))
            bytes += smaps_usage(&space.smaps, mapping)->rss_bytes;
    TABLE_ROW(table, NUMBER(bytes));
    table_note_residency(table, target);
    table_note(table, "%s", error_text(&target->refusal).text);
    return true;
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    if (target_can(request->target, TARGET_SAVED))
        return summarise_saved(request->target, table, err);
    const struct snapshot *snapshot = &request->target->snapshot;
    const struct stats *stats = &snapshot->stats;
    objects_poll(request->target);
    const struct object_stats *latest = objects_latest(request->target);
    if (latest->polled)
        table_add_columns(table, runtime_columns, COUNT_OF(runtime_columns));
    if (snapshot->counted) {
        TABLE_ROW(table, NUMBER(snapshot->rss_bytes), NUMBER(stats->live_bytes), NUMBER(stats->live_blocks),
                  NUMBER(stats->peak_bytes), NUMBER(stats->total_bytes), NUMBER(stats->allocs),
                  NUMBER(stats->frees), NUMBER(stats->mmap_bytes));
    } else {
        TABLE_ROW(table, NUMBER(snapshot->rss_bytes));
        table_note(table, "not traced%s%s", request->target->refusal.kind != ERROR_NONE ? ": " : "",
                   error_text(&request->target->refusal).text);
    }
    if (latest->polled)
        set_runtime_cells(table, latest);
    if (*snapshot->ended && oom_kill_verdict(snapshot) == OOM_NO) // a kill has a note of its own
        table_note(table, "pid %d: %s; these are its last figures", snapshot->pid, snapshot->ended);
    note_larger_child(table, request->target);
    const struct inspection *inspection = request->inspection;
    scoped_free char *odd = inspection->options.family && snapshot->pid
                                ? workers_describe_odd(&inspection->targets, request->target)
                                : NULL;
    if (odd)
        table_note(table, "pid %d is %s", snapshot->pid, odd);
    return true;
}

static const struct command summary = {
    .name = "summary",
    .help = "totals since the attach or the last reset",
    .topic = TOPIC_OVERVIEW,
    .flags = RECORD | USES_COUNTS | SUMS,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, summary);
