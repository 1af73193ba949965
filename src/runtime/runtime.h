// A language runtime: all that the core knows of a plugin is this one descriptor.
#pragma once

#include "allocators/allocator.h"
#include "base/registry.h"
#include "memory/part.h"
#include "runtime/collector.h"
#include "runtime/groups.h"
#include "runtime/objects.h"
#include "runtime/scripts.h"
#include "trace/counters/stats.h"
#include "trace/trace.h"

struct unseen_runtime;

// Any member after `name` may be NULL.
struct runtime {
    const char *name; // "jvm"
    // Whether the process runs it. It must be quick, and only read. NULL if it has `scripts`, which tell.
    bool (*detect)(struct modules *modules);
    bool only_reads;  // its members need nothing but the target's `modules`, so they serve a core file too
    bool precompiled; // it has no JIT compiler, whose growth would have to be allowed for
    const struct object_source *objects;
    const struct script_source *scripts;
    // For one without `scripts`: as their `plan`, for a reader of the frames that have called native code.
    bool (*plan_callers)(struct modules *modules, struct script_plan *plan, struct error *err);
    // Appends the addresses at which it keeps its objects, for `rss`. It only reads.
    void (*find_heap)(struct space *space, range_list *ranges);
    // The same for memory that `rss` is to tell apart further. No two claims may overlap.
    void (*find_parts)(struct space *space, part_claim_list *claims);
    // How much of malloc's memory is in the runtime's direct buffers, or UNKNOWN. It only reads.
    int64_t (*direct_buffer_bytes)(struct space *space);
    // For each snapshot of a running process. `state` is as the last call left it, and all zeros at first.
    // It must be quick, and only read.
    void (*read_collector)(struct target *target, struct collector_state *state);
    // For each snapshot that the agent counts, and with `control_sites` for every one: appends `managed`
    // sites, by rising ids above the agent's. It must be quick, and stop nothing.
    void (*add_sites)(struct target *target, site_stats_list *sites);
    // For sites from a profile that the runtime keeps anyway, whose `add_sites` sets the snapshot's
    // `profiled`.
    bool (*control_sites)(struct target *target, enum heap_control control, uint64_t value,
                          struct error *err);
    // Appends what `explain` goes by where there are no holders. It stops nothing.
    bool (*read_groups)(struct target *target, origin_group_list *groups, struct error *err);
    // Without `objects`: the end of a sentence that names the reports on its own heap.
    const char *heap_reports;
    // Whether the process has no C code, and so no malloc. It only reads.
    bool (*lacks_malloc)(const struct modules *modules);
    // If the process runs a build of it that cannot be read, what to say of that; else NULL.
    const struct unseen_runtime *(*unseen)(const struct modules *modules);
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
    // For `detach`: undoes what another inspector has left in the process, and returns whether there was any.
    bool (*clean)(struct modules *modules);
};

REGISTRY(runtimes, struct runtime);

typedef VEC(const struct runtime *) runtime_list;

enum usage {
    USAGE_ABSENT,
    USAGE_LOADED,  // in a library, and not yet initialised
    USAGE_STARTED, // in a library, and initialised
    USAGE_PROGRAM, // it is in the program's own file
};

// NULL if there is none of that name.
const struct runtime *runtime_named(const char *name);
enum usage runtime_usage(const struct runtime *runtime, struct modules *modules);
// Appends those that the process has, by falling usage.
void runtimes_detect(struct modules *modules, runtime_list *found);
// The runtime that has all of the process's heap, because there is no malloc beside it; else NULL.
const struct runtime *runtime_without_malloc(const struct modules *modules);
// allocators_find(), without those that a runtime keeps to itself.
void runtimes_find_allocators(const struct modules *modules, allocator_list *allocators);
// The same, with those of allocators_find_stripped().
void runtimes_find_heaps(struct modules *modules, allocator_list *allocators);
// How to call into the process, with whatever runtime it has by now.
struct callee runtimes_callee(struct modules *modules, bool ignore_seccomp);
