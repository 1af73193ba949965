// Filling a mirror while the process runs, as a virtual machine is migrated: copy everything, then again what
// was written meanwhile, and the last few pages in a stop. The mirror is then exactly the memory of that
// stop.
//
// A page's copy is dropped whenever we protect the page, and whenever we begin to track its mapping. So a
// copy is current if the kernel says that the page is tracked and still protected. In the stop, every other
// page is read, and the mappings and absent pages are listed anew.
#pragma once

#include "inject/remote.h"
#include "memory/mirror.h"

struct precopy {
    struct mirror mirror;
    bool finished;     // the mirror is complete
    bool obstructed;   // the failure does not concern a plain stop. precopy_deinit() keeps this
    uint64_t pause_ns; // of precopy_begin()

    struct modules *modules;
    struct remote_access access;
    struct pagemap pagemap;
    int userfault;
    bool swap_in;
    range_list tracked;
    uint64_t last_round_bytes;
    int stops;
};

// Private anonymous memory. Any other can change with no write by this process, and is read in the stop.
bool precopy_can_track(const struct mapping *mapping);
// Fails if tracking would get in the process's way, or miss some writes. It stops nothing.
bool precopy_check(struct modules *modules, struct error *err);

// Stops the process for a moment, to begin tracking. Call precopy_deinit() even on failure.
bool precopy_begin(struct precopy *precopy, struct modules *modules, bool swap_in, struct error *err);
// Then these two take turns until it is `finished`, which takes a few at most. The first copies while the
// process runs. The second is for a tracer job that has stopped every thread; it leaves the mirror unfinished
// if another turn would make the stop much shorter.
bool precopy_catch_up(struct precopy *precopy, struct error *err);
bool precopy_try_to_finish(struct precopy *precopy, struct error *err);
// The mirror stays.
void precopy_end_tracking(struct precopy *precopy);
void precopy_deinit(struct precopy *precopy);
