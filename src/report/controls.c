// The controls that steer the agent: bt, sample and reset.
#include "agent/poisson.h"
#include "base/units.h"
#include "report/command.h"
#include "trace/ledger.h"

static const struct column bt_columns[] = {
    {.key = "bt", .title = "DEPTH", .type = COLUMN_COUNT, .help = "frames kept from now on"},
    {.key = "previous_bt", .title = "WAS", .type = COLUMN_COUNT, .help = "frames kept until now"},
};

static bool run_bt(const struct request *request, struct table *table, struct error *err)
{
    struct snapshot *snapshot = &request->target->snapshot;
    uint64_t depth = 0;
    if (!parse_number(request->args[0], REGION_DEPTH_MAX, &depth))
        return error_usage(err, "the depth must be a number from 0 to %d, not '%s'", REGION_DEPTH_MAX,
                           request->args[0]);
    TABLE_ROW(table, NUMBER(depth), NUMBER(snapshot->depth));
    ledger_set_depth(request->target->trace->ledger, snapshot->depth = (unsigned)depth);
    return true;
}

static const struct command bt = {
    .name = "bt",
    .arguments = "N",
    .help = "keep N frames of each new stack, 0 to 128; 0 keeps the location alone",
    .order = 200,
    .flags = NEEDS_AGENT | CONTROLS,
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
    struct snapshot *snapshot = &request->target->snapshot;
    uint64_t bytes = 0;
    if (!word_in(request->args[0], "off exact") && !parse_size(request->args[0], &bytes, err))
        return false;
    if (bytes > SAMPLE_BYTES_MAX)
        return error_usage(err, "the sampling interval can be at most %s",
                           format_size(SAMPLE_BYTES_MAX).text);
    TABLE_ROW(table, NUMBER(bytes), NUMBER(snapshot->sample_bytes));
    snapshot->sample_bytes = (int64_t)bytes;
    ledger_set_sampling(request->target->trace->ledger, bytes);
    return true;
}

static const struct command sample = {
    .name = "sample",
    .arguments = "SIZE",
    .help = "sample about once per SIZE bytes, and scale the figures; 0 is exact",
    .order = 201,
    .flags = NEEDS_AGENT | CONTROLS,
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
    (void)err;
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
    .flags = NEEDS_AGENT | CONTROLS,
    COLUMNS(reset_columns),
    .run = run_reset,
};
REGISTER(commands, reset);
