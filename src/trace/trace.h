// What the inspector knows of the agent in one process.
#pragma once

#include "allocators/entries.h"
#include "inject/remote.h"
#include "symbols/symbolizer.h"
#include "trace/pool_hook.h"
#include "trace/region_file.h"
#include "trace/script_plan.h"

struct sampling {
    uint64_t bytes; // between samples; 0 is exact
    bool automatic; // the agent chooses, and `bytes` is 0
};

struct trace_options {
    unsigned depth;
    struct sampling sampling;
    bool depth_given, sample_given; // else an agent that we pick up keeps its own
    uint64_t memory_limit;          // 0: by the target's headroom
    bool follow_forks, ignore_seccomp;
    VEC(struct pool_hook) pool_hooks;
    bool pools_optional; // the program may be one that lacks their functions
};

struct trace {
    struct modules *modules;
    struct symbolizer *symbolizer;
    struct remote_access access;
    allocator_list allocators;
    struct script_plan scripts; // its `note` is that of the agent that is there
    uint64_t image_base, region_address;
    struct image_layout image_layout;
    struct region_file region;
    uint64_t clock_base_ns;
    bool family;                 // its memfd has slots for children
    bool may_lock_all;           // it can call mlockall()
    bool released;               // its region was emptied after the last reading, to give the memory back
    bool picked_up;              // an earlier inspector installed the agent
    bool shares_thread_pointers; // as seen when the agent was installed
    bool may_lack_hooks;         // the agent is older than some of the modules may be
    bool hides_operators;        // see operators_are_hidden()
    uint32_t loads_seen;         // the agent's `usage.loads` at the last search for allocators
    VEC(const struct module *) unhooked; // allocators that came late, and could not be hooked
    uint64_t pause_ns;
    struct counter_reader *counter_reader;
};
