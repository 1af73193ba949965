// The inside of a counter reader, shared by its two files.
#pragma once

#include "base/packed.h"
#include "trace/counters/auto_sampling.h"
#include "trace/counters/growth.h"
#include "trace/counters/peaks.h"
#include "trace/counters/site_rows.h"
#include "trace/counters/site_table.h"
#include "trace/counters/sweep.h"

#define MS_PER_TICK ((1 << TICK_SHIFT) / 1e6)

struct site_counters {
    uint32_t site;
    struct counters counters;
};

// As it stood when the agent last left it.
struct bank {
    struct packed_rows sites;          // a `struct counters` for each
    VEC(struct site_counters) tallies; // what the threads' buffers add to those
};

struct counter_reader {
    struct trace *trace;
    struct site_table site_table;
    struct site_rows rows;
    uint32_t site_count;
    struct bank banks[2];
    struct packed_rows earlier_bytes; // each site's live bytes at the two moments of `growth`
    uint64_t cut;                     // the trusted copy: the region's may be scribbled on
    struct growth_window growth;
    uint64_t activity; // the agent's, before we last read
    struct sweep_schedule sweeps;
    struct peaks peaks;
    struct auto_sampling auto_sampling;
    uint64_t longest_interval; // since the last reset
    uint32_t resets;
    uint64_t ended_ticks; // when we first saw the target gone, plus 1
};
