// The controls that steer the agent, and a runtime's own counting beside it: bt, sample and reset.
#include "agent/poisson.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/remarks.h"
#include "trace/ledger.h"

// Steers the runtime, if it can be. Fails unless that or the native agent follows.
static bool steer_runtime(const struct request *request, enum heap_control control, uint64_t value,
                          struct table *table, struct error *err)
{
    struct target *target = request->target;
    if (!target || (!target->live && !target->plugin))
        return error_set(err, "this control needs a running process%s",
                         target ? ", and this is a recording" : "");
    if (!objects_can_ask(target))
        return error_set(err, "this control needs a running process, and pid %d %s%s", target->snapshot.pid,
                         text_starts(target->snapshot.ended, "killed") ? "was " : "",
                         *target->snapshot.ended ? target->snapshot.ended : "has been detached");
    const struct object_source *source = objects_source(target, false);
    bool native = target->snapshot.tracing;
    if (!source || !source->control)
        return native ||
               error_set(err, "%s",
                         *target->refusal.message ? target->refusal.message : "this process was not traced");
    if (!source->control(target, control, value, err)) {
        if (native)
            table_note(table, "only native allocations follow this: %s", err->message);
        return native;
    }
    if (!native)
        table_note(table, "only %s follows this: native allocations are not traced", source->name);
    objects_poll(target);
    return true;
}

// What the runtime had been set to.
static struct heap_totals runtime_settings(const struct request *request)
{
    return request->target ? objects_latest(request->target)->totals : heap_totals_unknown();
}

static const struct column bt_columns[] = {
    {.key = "bt", .title = "DEPTH", .type = COLUMN_COUNT, .help = "frames kept from now on"},
    {.key = "previous_bt", .title = "WAS", .type = COLUMN_COUNT, .help = "frames kept until now"},
};

static bool run_bt(const struct request *request, struct table *table, struct error *err)
{
    uint64_t depth = 0;
    if (!parse_number(request->args[0], REGION_DEPTH_MAX, &depth))
        return error_usage(err, "the depth must be a number from 0 to %d, not '%s'", REGION_DEPTH_MAX,
                           request->args[0]);
    int64_t previous = runtime_settings(request).depth;
    if (!steer_runtime(request, HEAP_SET_DEPTH, depth, table, err))
        return false;
    struct snapshot *snapshot = &request->target->snapshot;
    TABLE_ROW(table, NUMBER(depth), NUMBER(snapshot->tracing ? (int64_t)snapshot->depth : previous));
    if (snapshot->tracing)
        ledger_set_depth(request->target->trace->ledger, snapshot->depth = (unsigned)depth);
    return true;
}

static const struct command bt = {
    .name = "bt",
    .arguments = "N",
    .help = "keep N frames of each new stack, 0 to 128; 0 keeps the location alone",
    .order = 200,
    .flags = CONTROLS,
    .min_args = 1,
    .max_args = 1,
    COLUMNS(bt_columns),
    .run = run_bt,
};
REGISTER(commands, bt);

static const struct column sample_columns[] = {
    {.key = "sample_bytes",
     .title = "SAMPLING",
     .type = COLUMN_BYTES,
     .help = "bytes between samples from now on; 0 is exact"},
    {.key = "previous_sample_bytes", .title = "WAS", .type = COLUMN_BYTES, .help = "the same until now"},
};

static bool run_sample(const struct request *request, struct table *table, struct error *err)
{
    uint64_t bytes = 0;
    if (!word_in(request->args[0], "off exact") && !parse_size(request->args[0], &bytes, err))
        return false;
    if (bytes > SAMPLE_BYTES_MAX)
        return error_usage(err, "the sampling interval can be at most %s",
                           format_size(SAMPLE_BYTES_MAX).text);
    int64_t previous = runtime_settings(request).sample_bytes;
    if (!steer_runtime(request, HEAP_SET_SAMPLING, bytes, table, err))
        return false;
    struct snapshot *snapshot = &request->target->snapshot;
    TABLE_ROW(table, NUMBER(bytes), NUMBER(snapshot->tracing ? snapshot->sample_bytes : previous));
    if (!snapshot->tracing)
        return true;
    snapshot->sample_bytes = (int64_t)bytes;
    ledger_set_sampling(request->target->trace->ledger, bytes);
    return true;
}

static const struct command sample = {
    .name = "sample",
    .arguments = "SIZE",
    .help = "sample about once per SIZE bytes, and scale the figures; 0 is exact",
    .order = 201,
    .flags = CONTROLS,
    .min_args = 1,
    .max_args = 1,
    COLUMNS(sample_columns),
    .run = run_sample,
};
REGISTER(commands, sample);

static const struct column reset_columns[] = {
    {.key = "forgotten_bytes",
     .title = "FORGOTTEN",
     .type = COLUMN_BYTES,
     .help = "live bytes that no longer count"},
    {.key = "forgotten_blocks", .title = "BLOCKS", .type = COLUMN_COUNT, .help = "their blocks"},
};

static bool run_reset(const struct request *request, struct table *table, struct error *err)
{
    if (!steer_runtime(request, HEAP_RESET, 0, table, err))
        return false;
    if (!request->target->snapshot.tracing) {
        TABLE_ROW(table, NUMBER(UNKNOWN));
        return true;
    }
    const struct figures *figures = &request->target->snapshot.figures;
    TABLE_ROW(table, NUMBER(figures->live_bytes), NUMBER(figures->live_blocks));
    ledger_reset(request->target->trace->ledger);
    target_sample(request->target);
    return true;
}

static const struct command reset = {
    .name = "reset",
    .help = "start every figure over from zero",
    .order = 202,
    .flags = CONTROLS,
    COLUMNS(reset_columns),
    .run = run_reset,
};
REGISTER(commands, reset);
