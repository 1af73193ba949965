// One program under inspection: live, or read from a recording.
#pragma once

#include "base/map.h"
#include "inspection/options.h"
#include "inspection/residency.h"
#include "inspection/snapshot.h"
#include "trace/lifecycle/lock.h"

struct target {
    struct inspection *inspection;
    const struct inspection_options *options; // the inspection's, which attaching needs before it joins that
    struct snapshot snapshot;                 // the latest; target_sample() renews it

    // The rest is for a live target. It stays valid after the process has ended.
    bool live;
    struct process process;
    bool readable; // we may read its memory, and `modules` is set
    struct modules modules;
    struct symbolizer symbolizer;
    const struct plugin *plugin; // its runtime, or NULL
    struct trace *trace;         // NULL if it is not traced
    bool withdrawn;              // or no longer, for want of memory
    struct error refusal;        // then, why
    struct trace_lock lock;      // held while we may change it
    uint64_t began_ms;
    struct residency residency;
    unsigned measurements;      // of that
    struct target *family_root; // for a followed child: the target whose family it is in
    uint32_t child_slot;        // and its place there

    struct map slots;
};

// Opens a process and, unless the options forbid it, starts tracing. If only that fails there is still a
// target, with a `refusal`. Use inspection_attach().
struct target *target_create(const struct inspection_options *options, pid_t pid, struct error *err);
// For the child of `family_root` that counts in `child_slot`. It takes `process`, whose `dir` is -1 if the
// child is gone.
struct target *target_create_child(struct target *root, uint32_t slot, struct process process);
// Leaves the process as it is.
void target_destroy(struct target *target);

// Renews the snapshot of a live target. It stops no thread.
void target_sample(struct target *target);
// Whether the process still runs the program that we attached to.
bool target_is_running(const struct target *target);
// Fails, saying why, unless we may write to the process or run code in it.
bool target_may_change(const struct target *target, struct error *err);

// Takes out the agent while the inspection goes on. The figures stay.
bool target_withdraw(struct target *target, struct error *err);
// Takes out the agent, unless the options say to keep it. The figures stay.
bool target_leave(struct target *target, struct error *err);

// An extension's or a plugin's own pointer for this target, NULL at first. `owner` is its descriptor.
void **target_slot(struct target *target, const void *owner);
