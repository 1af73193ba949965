// One inspection: its targets, its clock, and the features that run beside it.
// Everything here happens on one thread.
#pragma once

#include "base/registry.h"
#include "inspection/target.h"

// The order in which extensions hear of an event; on the way out, the reverse. Each stage reads what the
// earlier ones have renewed.
enum extension_stage {
    STAGE_TARGETS, // finding targets, and managing their agents
    STAGE_OBJECTS,
    STAGE_ANALYSES,
    STAGE_JUDGING,
    STAGE_SERVING,
    STAGE_RECORDING, // it starts when nothing else can fail, since it makes a file
    STAGE_SCREEN,
};

// Something that follows an inspection: a history, a recorder, a server. Every function may be NULL.
struct extension {
    enum extension_stage stage;
    bool (*start)(struct inspection *inspection, struct error *err); // before any target is touched
    void (*discover)(struct inspection *inspection); // add new targets: before each tick and command
    void (*added)(struct target *target);            // it has its first snapshot
    void (*waiting)(struct inspection *inspection);  // before each wait: a list of commands may have none
    void (*ticked)(struct inspection *inspection);   // each interval, and once at the end; snapshots are new
    void (*censused)(struct target *target);         // it has new types, perhaps several times in a tick
    void (*leave)(struct target *target);            // undo what you did to it
    void (*forget)(struct target *target);           // it is about to be destroyed
    void (*stop)(struct inspection *inspection);
};

REGISTRY(extensions, struct extension);

struct watch {
    int fd;
    void (*ready)(void *context);
    void *context;
};

struct inspection {
    struct inspection_options options;
    target_list targets;                      // the first is the one that the user named
    VEC(const struct extension *) extensions; // those that have started, in order
    VEC(struct watch) watches;
    uint64_t next_tick_ms, wake_ms;
    bool left;       // we have let go of the targets
    bool quitting;   // a command asked the front end to end
    bool leak_found; // for --fail-on-leak
};

// Call inspection_deinit() even on failure.
bool inspection_init(struct inspection *inspection, const struct inspection_options *options,
                     struct error *err);
// Takes a last snapshot, and undoes every change to the targets. Their figures stay.
bool inspection_leave(struct inspection *inspection, struct error *err);
void inspection_deinit(struct inspection *inspection);

struct target *inspection_attach(struct inspection *inspection, pid_t pid, struct error *err);
// Takes over a target that was made elsewhere, as from a recording.
void inspection_add(struct inspection *inspection, struct target *target);
// Lets go of one target and destroys it.
void inspection_drop(struct inspection *inspection, struct target *target);
// Whether any target is still running: a process, or a connection to a runtime.
bool inspection_is_running(const struct inspection *inspection);

// Has `ready` called, from inspection_poll(), whenever `fd` can be read.
void inspection_watch(struct inspection *inspection, struct watch watch);
void inspection_unwatch(struct inspection *inspection, int fd);

// For an extension's `waiting`: this wait is to end by then.
void inspection_wake_at(struct inspection *inspection, uint64_t time_ms);
// Has the extensions look for new targets.
void inspection_discover(struct inspection *inspection);
// Samples every target and tells the extensions.
void inspection_tick(struct inspection *inspection);
// Ticks if that is due, and serves the watches. It returns after `timeout_ms`, a tick, a watch, a signal
// or a target's end, whichever is first, or with true when `fd` (-1 for none) can be read.
bool inspection_poll(struct inspection *inspection, int fd, uint64_t timeout_ms);
