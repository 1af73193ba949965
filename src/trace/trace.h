// Tracing one process: the inspector's side of the agent.
#pragma once

#include "inject/remote.h"
#include "symbols/namer.h"
#include "trace/allocator.h"
#include "trace/pool_hook.h"
#include "trace/region_file.h"
#include "trace/script_plan.h"

struct trace_options {
    unsigned depth;
    uint64_t sample_bytes;
    bool depth_given, sample_given; // else an agent that we pick up keeps its own
    uint64_t memory_limit;          // 0: by the target's headroom
    bool follow_forks, ignore_seccomp;
    VEC(struct pool_hook) pool_hooks;
    bool pools_optional; // the program may be one that lacks their functions
};

struct trace {
    struct modules *modules;
    struct namer *namer;
    struct remote_access access;
    allocator_list allocators;
    struct script_plan scripts; // its `note` is that of the agent that is there
    uint64_t span, region_address;
    struct region_file region;
    uint64_t clock_base_ns;
    bool family;                 // its memfd has seats for children
    bool picked_up;              // an earlier inspector installed the agent
    bool shares_thread_pointers; // as seen when the agent was installed
    uint64_t pause_ns;
    struct ledger *ledger;
};

// Installs the agent, or picks up one that is counting already. `modules` and `namer` must outlive it.
struct trace *trace_start(struct modules *modules, struct namer *namer, const struct trace_options *options,
                          const struct script_plan *scripts, struct error *err);
// For a child of `elder`'s process that counts in `seat`. It names its stacks with the elder's modules, so
// the elder must outlive it. `modules` is the child's own, or NULL if the child is gone.
struct trace *trace_adopt(const struct trace *elder, uint32_t seat, const struct modules *modules,
                          struct error *err);
// Leaves the target as it is: the agent goes on counting.
void trace_destroy(struct trace *trace);

enum removal {
    REMOVAL_NOTHING, // there was nothing of ours
    REMOVAL_DONE,
    REMOVAL_INERT, // the code is restored, but a thread is inside a hook: the agent stays mapped, and idle
};

// Takes out whatever of ours is in the process, in whatever state.
bool trace_remove(const struct remote_access *access, enum removal *removal, struct error *err);

// Keeps other inspectors from changing the process, until the descriptor is closed. -1 on failure.
int trace_lock(const struct process *process, struct error *err);
