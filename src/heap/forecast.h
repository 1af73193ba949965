// How long a scan will stop a process, and how much memory we need for it, told beforehand from a sample of
// its memory.
#pragma once

#include "heap/heap_set.h"
#include "heap/scan_options.h"

struct forecast {
    double stop_ms;
    uint64_t own_bytes; // for our tables
};

// The heaps need only be located; `heap` is all `members` merged. The forecast errs on the long side.
struct forecast forecast_scan(struct space *space, const heap_set *members, const struct heap *heap,
                              const struct heap_scan_options *options);
