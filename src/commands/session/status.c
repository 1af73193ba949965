#include "analysis/cgroup_usage.h"
#include "commands/columns.h"
#include "commands/notes.h"
#include "inspection/oom_kill.h"
#include "report/command.h"
#include "runtime/unseen_runtimes.h"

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
    {.key = "oom_killed",
     .title = "OOM",
     .type = COLUMN_BOOL,
     .detail = true,
     .help = "whether the kernel killed it for want of memory"},
    {.key = "limit_bytes", .title = "LIMIT", .type = COLUMN_BYTES, .help = "its cgroup's memory limit"},
    {.key = "cgroup_used_bytes",
     .title = "CGROUP",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "what counts against that, without cache that can be dropped"},
    {.key = "cgroup_others_bytes",
     .title = "OTHERS",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "of that: other processes' anonymous memory"},
    {.key = "cgroup_shared_bytes",
     .title = "TMPFS",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "of that: tmpfs and shared memory"},
    {.key = "cgroup_kernel_bytes",
     .title = "KERNEL",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "of that: kernel memory"},
    {.key = "cgroup_cache_bytes",
     .title = "CACHE",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "the cgroup's page cache that can be dropped"},
    SAMPLE_AUTO_COLUMN,
    {.key = "cost_percent",
     .title = "COST",
     .type = COLUMN_PERCENT,
     .help = "under `sample auto`: about how much of one core tracing takes"},
    {.key = "exact_cost_percent",
     .title = "IF EXACT",
     .type = COLUMN_PERCENT,
     .detail = true,
     .help = "the same, if every block were counted"},
};

static const char *unless_empty(struct table *table, const char *text)
{
    return *text ? table_copy_text(table, text) : NULL;
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    (void)err;
    const struct snapshot *snapshot = &request->target->snapshot;
    struct cgroup_usage usage = cgroup_usage_of(request->target);
    const struct sampling_stats *sampling = &snapshot->stats.sampling;
    const struct unseen_runtime *unseen = unseen_runtime_find(&request->target->modules);
    const char *unseen_name = unseen ? unseen->name : NULL;
    bool counted = snapshot->counted, has_cost = snapshot->tracing && sampling->automatic;
    TABLE_ROW(table, NUMBER(snapshot->pid), NUMBER(snapshot->tracing),
              TEXT(unless_empty(table, snapshot->allocator)),
              TEXT(unless_empty(table, snapshot->runtime) ?: unseen_name),
              NUMBER(snapshot_has_sites(snapshot) ? (int64_t)snapshot->depth : UNKNOWN),
              NUMBER(snapshot_has_sites(snapshot) ? sampling->bytes : UNKNOWN),
              REAL(counted ? snapshot->pause_ms : NAN), NUMBER(counted ? snapshot->agent_bytes : UNKNOWN),
              NUMBER(counted ? snapshot->stats.dropped : UNKNOWN), TEXT(unless_empty(table, snapshot->ended)),
              TEXT(unless_empty(table, snapshot->command)), NUMBER(oom_kill_verdict(snapshot) != OOM_NO),
              NUMBER(usage.limit_bytes), NUMBER(usage.used_bytes), NUMBER(usage.others_bytes),
              NUMBER(usage.shared_bytes), NUMBER(usage.kernel_bytes), NUMBER(usage.cache_bytes),
              NUMBER(sampling->automatic), REAL(has_cost ? sampling->cost_percent : NAN),
              REAL(has_cost ? sampling->exact_cost_percent : NAN));
    if (snapshot->profiled && !counted)
        table_note(table, "its sites come from the runtime's own profile; malloc is not traced");
    if (!counted && request->target->refusal.kind != ERROR_NONE &&
        (!snapshot->profiled || snapshot->allocator[0]))
        table_note(table, "not traced: %s", error_text(&request->target->refusal).text);
    table_note_unseen_heap(table, request->target);
    scoped_free char *filling = cgroup_usage_describe(&usage);
    if (filling && request->target == request->inspection->targets.items[0]) // children share the cgroup
        table_note(table, "%s", filling);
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
