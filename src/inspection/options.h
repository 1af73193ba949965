// What the user has chosen for every target of an inspection.
#pragma once

#include "trace/trace.h"

struct inspection_options {
    struct trace_options trace;
    const regex_t *skip;
    uint64_t interval_ms;
    const char *path; // of the recording or core file that is being read, or NULL
    bool no_inject, keep;
    bool family;       // every descendant is a target too
    bool objects_only; // nothing will ask about native allocations, so they are not traced
    bool will_wait;    // the inspection will follow the process for a while
    bool sites_only;   // nothing will ask about a runtime's objects, so no library is loaded for them
};
