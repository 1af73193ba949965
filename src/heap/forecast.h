// How long a scan will stop a process, and how much memory we need for it, told beforehand from a sample of
// its memory.
#pragma once

#include "heap/heap_set.h"
#include "heap/scan_options.h"

struct forecast {
    double stop_ms;
    uint64_t own_bytes; // for our tables
    // With a mirror (heap/precopy.h): the stop, if the process writes little, and the mirror's size.
    double mirror_stop_ms;
    uint64_t mirror_bytes;
};

// The heaps need only be located; `heap` is all `members` merged. The forecast errs on the long side.
struct forecast forecast_scan(struct space *space, const heap_set *members, const struct heap *heap,
                              const struct heap_scan_options *options);
