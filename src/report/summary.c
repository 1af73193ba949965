#include "report/command.h"

static const struct column columns[] = {
    {.key = "rss_bytes",
     .title = "RSS",
     .type = COLUMN_BYTES,
     .help = "resident memory, without the agent's"},
    {.key = "live_bytes", .title = "LIVE", .type = COLUMN_BYTES, .help = "allocated and not yet freed"},
    {.key = "live_blocks",
     .title = "BLOCKS",
     .type = COLUMN_COUNT,
     .help = "blocks allocated and not yet freed"},
    {.key = "peak_bytes",
     .title = "PEAK",
     .type = COLUMN_BYTES,
     .help = "the most that was live, to within 64K a thread"},
    {.key = "total_bytes", .title = "TOTAL", .type = COLUMN_BYTES, .help = "ever allocated"},
    {.key = "allocs", .title = "ALLOCS", .type = COLUMN_COUNT, .help = "allocations"},
    {.key = "frees", .title = "FREES", .type = COLUMN_COUNT, .help = "frees of those"},
    {.key = "mmap_bytes",
     .title = "MMAP",
     .type = COLUMN_BYTES,
     .help = "mapped outside the allocator and not yet unmapped"},
};

static bool run(const struct request *request, struct table *table, struct error *err)
{
    if (!request->target)
        return error_set(err, "there is no process to report on");
    const struct snapshot *snapshot = &request->target->snapshot;
    const struct figures *figures = &snapshot->figures;
    if (snapshot->counted) {
        TABLE_ROW(table, NUMBER(snapshot->rss_bytes), NUMBER(figures->live_bytes),
                  NUMBER(figures->live_blocks), NUMBER(figures->peak_bytes), NUMBER(figures->total_bytes),
                  NUMBER(figures->allocs), NUMBER(figures->frees), NUMBER(figures->mmap_bytes));
    } else {
        TABLE_ROW(table, NUMBER(snapshot->rss_bytes));
        table_note(table, "not traced%s%s", *request->target->refusal.message ? ": " : "",
                   request->target->refusal.message);
    }
    if (*snapshot->ended)
        table_note(table, "pid %d: %s; these are its last figures", snapshot->pid, snapshot->ended);
    return true;
}

static const struct command summary = {
    .name = "summary",
    .help = "totals since the attach or the last reset",
    .order = 20,
    .flags = RECORD | USES_COUNTS,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, summary);
