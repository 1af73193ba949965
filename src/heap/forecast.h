// How long a scan will stop a process, and how much memory we need for it, told beforehand from a sample of
// its memory.
#pragma once

#include "allocators/heap.h"
#include "heap/scan_options.h"

struct forecast {
    double stop_ms;
    uint64_t own_bytes; // for our tables
};

// `heap` need only be located. It errs on the long side.
struct forecast forecast_scan(struct space *space, const struct heap *heap,
                              const struct heap_scan_options *options);
