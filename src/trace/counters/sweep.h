// Hands the empty leaves of the block table back to the agent. Otherwise the table would keep room wherever
// blocks have ever been dense, and grow for as long as they wander about the heap.
#pragma once

#include "trace/region_file.h"

struct sweep_schedule {
    uint64_t not_before_ns;
    uint32_t nodes_wanted; // by the agent, up to the last sweep
};

// Only one may sweep a region at a time. The agent never waits for it, and it may be killed at any step.
void sweep(const struct region_file *region);
// Sweeps if the agent is using up its spare nodes, in at most a hundredth of our time.
void sweep_if_due(struct sweep_schedule *schedule, const struct region_file *region);
