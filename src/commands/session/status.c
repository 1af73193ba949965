#include "commands/columns.h"
#include "report/command.h"

#include <math.h>

static const struct column columns[] = {
    PID_COLUMN,
    TRACING_COLUMN,
    {.key = "allocator", .title = "ALLOCATOR", .type = COLUMN_TEXT, .help = "the allocator that serves it"},
    {.key = "runtime", .title = "RUNTIME", .type = COLUMN_TEXT, .help = "its language runtime"},
    {.key = "bt", .title = "DEPTH", .type = COLUMN_COUNT, .help = "frames kept of each stack"},
    {.key = "sample_bytes",
     .title = "SAMPLING",
     .type = COLUMN_BYTES,
     .help = "bytes between samples; 0 is exact"},
    {.key = "pause_ms", .title = "PAUSE", .type = COLUMN_MS, .help = "how long the attach stopped it"},
    {.key = "agent_bytes",
     .title = "AGENT",
     .type = COLUMN_BYTES,
     .help = "memory that the agent holds in it"},
    {.key = "dropped",
     .title = "DROPPED",
     .type = COLUMN_COUNT,
     .help = "allocations that were not recorded"},
    ENDED_COLUMN,
    COMMAND_COLUMN,
};

static const char *unless_empty(struct table *table, const char *text)
{
    return *text ? table_copy_text(table, text) : NULL;
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    (void)err;
    const struct snapshot *snapshot = &request->target->snapshot;
    bool counted = snapshot->counted;
    TABLE_ROW(table, NUMBER(snapshot->pid), NUMBER(snapshot->tracing),
              TEXT(unless_empty(table, snapshot->allocator)), TEXT(unless_empty(table, snapshot->runtime)),
              NUMBER(counted ? (int64_t)snapshot->depth : UNKNOWN),
              NUMBER(counted ? snapshot->sample_bytes : UNKNOWN), REAL(counted ? snapshot->pause_ms : NAN),
              NUMBER(counted ? snapshot->agent_bytes : UNKNOWN),
              NUMBER(counted ? snapshot->stats.dropped : UNKNOWN), TEXT(unless_empty(table, snapshot->ended)),
              TEXT(unless_empty(table, snapshot->command)));
    if (!counted && request->target->refusal.kind != ERROR_NONE)
        table_note(table, "not traced: %s", error_text(&request->target->refusal).text);
    return true;
}

static const struct command status = {
    .name = "status",
    .help = "what is being inspected, and how",
    .topic = TOPIC_OVERVIEW,
    .flags = RECORD | USES_COUNTS,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, status);
