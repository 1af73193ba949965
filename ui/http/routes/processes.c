// GET /: every inspected process.
#include "base/clock.h"
#include "http/routes.h"
#include "inspect/verdicts.h"

static const struct column columns[] = {
    {.key = "pid", .title = "PID", .type = COLUMN_ID, .help = "the process"},
    {.key = "rss_bytes",
     .title = "RSS",
     .type = COLUMN_BYTES,
     .help = "resident memory, without the agent's"},
    {.key = "verdict", .title = "VERDICT", .type = COLUMN_TEXT, .help = "on its RSS"},
    {.key = "live_bytes", .title = "LIVE", .type = COLUMN_BYTES, .help = "allocated and not yet freed"},
    {.key = "tracing", .title = "TRACING", .type = COLUMN_BOOL, .help = "whether the agent is counting"},
    {.key = "ended", .title = "ENDED", .type = COLUMN_TEXT, .help = "how it ended, if it has"},
    {.key = "command", .title = "COMMAND", .type = COLUMN_TEXT, .help = "its command line"},
};

void answer_processes(struct exchange *exchange, const char *rest)
{
    (void)rest;
    scoped_table struct table table = {.report = "processes", .time_ms = clock_wall_ms(), .full = true};
    table_add_columns(&table, columns, COUNT_OF(columns));
    vec_each (target, &exchange->inspection->targets) {
        target_sample(*target);
        const struct snapshot *snapshot = &(*target)->snapshot;
        TABLE_ROW(&table, NUMBER(snapshot->pid), NUMBER(snapshot->rss_bytes),
                  TEXT(verdict_name(verdicts_whole(*target, SUBJECT_RSS).judgement.verdict)),
                  NUMBER(snapshot->counted ? snapshot->figures.live_bytes : UNKNOWN),
                  NUMBER(snapshot->tracing), TEXT(*snapshot->ended ? snapshot->ended : NULL),
                  TEXT(snapshot->command));
        table.estimated |= snapshot->figures.estimated;
        table.incomplete |= snapshot->figures.dropped != 0;
    }
    route_send_table(exchange, &table, NULL);
}
