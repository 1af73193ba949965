// The agent's half of `--sample auto`: it adds up what its work costs, and raises the sampling interval when
// that is too much. So it reacts within milliseconds, and needs no inspector. Only the inspector lowers the
// interval (trace/counters/auto_sampling.h), since an idle agent never runs.
//
// The cost is counted, not timed: a precise clock may need a system call or a forbidden instruction.
#pragma once

#include "agent/agent.h"

// Typical CPU time in a real program near the limit, whose calls are far enough apart to find cold caches.
#define COST_ALLOC_NS 110
#define COST_FREE_NS 80
#define COST_CHANGED_STACK_NS 40 // one that is known by its hash
#define COST_UNWIND_NS 300
#define COST_SCRIPT_WALK_NS 150 // to find the interpreter's innermost frame
#define COST_SCRIPT_FRAME_NS 30
#define COST_SAMPLE_NS 800 // with its free, on top of the above
#define COST_SKIP_NS 6     // an allocation between two samples, and its free

#define THROTTLE_BATCH_NS 100000U

#define THROTTLE_INTERVAL_MIN (32ULL << 10)
#define THROTTLE_INTERVAL_MAX (16ULL << 20)

// The share of one core that recording may take at this interval. Sampling leaves room for the calls that it
// skips, until a longer interval would blur even large sites.
static inline uint64_t throttle_percent(uint64_t sample_bytes)
{
    return sample_bytes && sample_bytes < (256 << 10) ? 2 : 5;
}

void throttle_charge(struct thread *thread);

// For a thread that is marked as busy.
INLINE void throttle_add(struct thread *thread, uint32_t cost_ns)
{
    if (unlikely((thread->cost_ns += cost_ns) >= THROTTLE_BATCH_NS))
        throttle_charge(thread);
}

// For a sample of this weight, whose stack took `stack_ns` to find.
void throttle_add_sample(struct thread *thread, uint64_t weight_blocks, uint32_t stack_ns);
