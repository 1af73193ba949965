// The controls that steer the agent, and a runtime's own counting beside it: bt, sample and reset.
#include "commands/session/controls.h"

#include "agent/counting/poisson.h"
#include "analysis/latest_objects.h"
#include "base/units.h"
#include "commands/columns.h"
#include "inspection/sum.h"
#include "report/command.h"
#include "trace/counters/counter_reader.h"
#include "trace/lifecycle/start.h"

bool parse_depth(const char *text, unsigned *depth, struct error *err)
{
    uint64_t number = 0;
    if (!parse_number(text, REGION_DEPTH_MAX, &number))
        return error_usage(err, "the depth must be a number from 0 to %d, not '%s'", REGION_DEPTH_MAX, text);
    *depth = (unsigned)number;
    return true;
}

bool parse_sampling(const char *text, struct sampling *sampling, struct error *err)
{
    *sampling = (struct sampling){.automatic = word_in(text, "auto")};
    if (word_in(text, "auto off exact"))
        return true;
    return parse_size(text, &sampling->bytes, err) &&
           (sampling->bytes <= SAMPLE_BYTES_MAX ||
            error_usage(err, "the sampling interval can be at most %s", format_size(SAMPLE_BYTES_MAX).text));
}

// Steers the runtime, if it can be. Fails unless that or the native agent follows.
static bool steer_runtime(const struct request *request, enum heap_control control, uint64_t value,
                          struct table *table, struct error *err)
{
    struct target *target = request->target;
    if (!target_can(target, TARGET_ASKABLE) && !request_is_running(request, "this control", err))
        return false;
    const struct object_source *source = objects_source(target, false);
    bool native = target->snapshot.tracing;
    const struct runtime *runtime = target_runtime(target);
    if (runtime && runtime->control_sites && target->snapshot.profiled) {
        bool follows = runtime->control_sites(target, control, value, err);
        if (!follows && native)
            table_note(table, "only native allocations follow this: %s", error_text(err).text);
        return follows || native;
    }
    if (!source || !source->control)
        return native || target_refuse(request->target, err);
    if (!source->control(target, control, value, err)) {
        if (native)
            table_note(table, "only native allocations follow this: %s", error_text(err).text);
        return native;
    }
    if (!native)
        table_note(table, "only %s follows this: native allocations are not traced", source->name);
    objects_poll(target);
    return true;
}

static const struct column bt_columns[] = {
    {.key = "bt", .title = "DEPTH", .type = COLUMN_COUNT, .help = "frames kept from now on"},
    {.key = "previous_bt", .title = "WAS", .type = COLUMN_COUNT, .help = "frames kept until now"},
};

static bool run_bt(const struct request *request, struct table *table, struct error *err)
{
    unsigned depth = 0;
    if (!parse_depth(request->args[0], &depth, err))
        return false;
    int64_t previous = objects_latest(request->target)->totals.depth;
    if (!steer_runtime(request, HEAP_SET_DEPTH, depth, table, err))
        return false;
    struct snapshot *snapshot = &request->target->snapshot;
    TABLE_ROW(table, NUMBER(depth),
              NUMBER(snapshot->tracing || snapshot->profiled ? (int64_t)snapshot->depth : previous));
    if (snapshot->tracing) {
        counter_reader_set_depth(request->target->trace->counter_reader, depth);
        target_sample(request->target);
    }
    return true;
}

static const struct command bt = {
    .name = "bt",
    .arguments = "N",
    .help = "keep N frames of each stack, 0 to 128; 0 keeps the location alone",
    .topic = TOPIC_CONTROLS,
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
    SAMPLE_AUTO_COLUMN,
};

static bool run_sample(const struct request *request, struct table *table, struct error *err)
{
    struct sampling sampling;
    if (!parse_sampling(request->args[0], &sampling, err))
        return false;
    int64_t previous = objects_latest(request->target)->totals.sample_bytes;
    if (!steer_runtime(request, sampling.automatic ? HEAP_DEFAULT_SAMPLING : HEAP_SET_SAMPLING,
                       sampling.bytes, table, err))
        return false;
    struct snapshot *snapshot = &request->target->snapshot;
    int64_t bytes =
        sampling.automatic ? objects_latest(request->target)->totals.sample_bytes : (int64_t)sampling.bytes;
    if (snapshot->tracing) {
        previous = snapshot->stats.sampling.bytes;
        trace_set_sampling(request->target->trace, sampling);
        target_sample(request->target);
        bytes = snapshot->stats.sampling.bytes;
    }
    TABLE_ROW(table, NUMBER(bytes), NUMBER(previous), NUMBER(snapshot->tracing && sampling.automatic));
    return true;
}

static const struct command sample = {
    .name = "sample",
    .arguments = "SIZE|auto",
    .help = "sample about once per SIZE bytes, and scale the figures; 0 is exact, and so is auto while that "
            "is cheap",
    .topic = TOPIC_CONTROLS,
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
    const struct stats *stats = &request->target->snapshot.stats;
    TABLE_ROW(table, NUMBER(stats->live_bytes), NUMBER(stats->live_blocks));
    counter_reader_reset(request->target->trace->counter_reader);
    target_sample(request->target);
    return true;
}

static const struct command reset = {
    .name = "reset",
    .help = "start every figure over from zero",
    .topic = TOPIC_CONTROLS,
    .flags = CONTROLS,
    COLUMNS(reset_columns),
    .run = run_reset,
    .after_all = sum_reset,
};
REGISTER(commands, reset);
