// A language runtime: all that the core knows of a plugin is this one descriptor.
#pragma once

#include "allocators/allocator.h"
#include "base/registry.h"
#include "runtime/collector.h"
#include "runtime/objects.h"
#include "runtime/scripts.h"
#include "trace/counters/stats.h"
#include "trace/trace.h"

// Any member after `name` may be NULL.
struct runtime {
    const char *name; // "jvm"
    // Whether the process runs it. It must be quick, and only read. NULL if it has `scripts`, which tell.
    bool (*detect)(struct modules *modules);
    bool only_reads; // its members need nothing but the target's `modules`, so they serve a core file too
    const struct object_source *objects;
    const struct script_source *scripts;
    // Appends the addresses at which it keeps its objects, for `rss`. It only reads.
    void (*find_heap)(struct space *space, range_list *ranges);
    // For each snapshot of a running process. `state` is as the last call left it, and all zeros at first.
    // It must be quick, and only read.
    void (*read_collector)(struct target *target, struct collector_state *state);
    // For each snapshot that the agent counts: appends `managed` sites, by rising ids above the agent's. It
    // must be quick, and stop nothing.
    void (*add_sites)(struct target *target, site_stats_list *sites);
    const struct call_gate *call_gate;
    // A module that has this symbol carries an allocator for its own use alone, unless it also defines
    // malloc.
    const char *private_allocator;

    // Called for every runtime, in our own process, just before `run` starts a command. It may set
    // environment variables for the command.
    void (*prepare_run)(char *const *argv, const struct trace_options *options);
    // We may change the process, and have yet to install the agent: what a library allocates as it is loaded
    // here is not counted as the program's.
    void (*before_counting)(struct target *target);
    void (*attach)(struct target *target);  // it has its first snapshot
    void (*waiting)(struct target *target); // before each wait
    void (*leave)(struct target *target);   // undo what you did to it
};

REGISTRY(runtimes, struct runtime);

typedef VEC(const struct runtime *) runtime_list;

enum usage {
    USAGE_ABSENT,
    USAGE_LOADED,  // in a library, and not yet initialised
    USAGE_STARTED, // in a library, and initialised
    USAGE_PROGRAM, // it is in the program's own file
};

enum usage runtime_usage(const struct runtime *runtime, struct modules *modules);
// Appends those that the process has, by falling usage.
void runtimes_detect(struct modules *modules, runtime_list *found);
// allocators_find(), without those that a runtime keeps to itself.
void runtimes_find_allocators(const struct modules *modules, allocator_list *allocators);
// The same, with those of allocators_find_stripped().
void runtimes_find_heaps(struct modules *modules, allocator_list *allocators);
// How to call into the process, with whatever runtime it has by now.
struct callee runtimes_callee(struct modules *modules, bool ignore_seccomp);
