// The inspector's half of `--sample auto`: it reads what tracing costs, and shortens the interval that the
// agent has raised (agent/counting/throttle.h) once the target has been calm for a while.
#pragma once

#include "agent/region.h"
#include "trace/counters/stats.h"

// Zero-initialise before use.
struct auto_sampling {
    uint64_t read_ms; // 0 before the first reading
    struct region_cost read;
    uint64_t interval; // at that reading
    double cost_percent, exact_cost_percent;

    uint64_t calm_since_ms; // since when a shorter interval would have done; 0 if none would
    uint64_t calm_interval; // the shortest that would have done all that time
    uint64_t lowered_ms;    // 0 if it has been raised since
    unsigned relapses;      // in a row; each doubles the calm that it takes
};

// Takes a reading, and gives the interval to go on with.
uint64_t auto_sampling_update(struct auto_sampling *sampling, struct region_cost cost, uint64_t interval,
                              uint64_t now_ms);

// The same for a running agent, which it steers. Fills `stats` whether or not sampling is automatic.
void auto_sampling_steer(struct auto_sampling *sampling, volatile struct region *head,
                         struct sampling_stats *stats);
