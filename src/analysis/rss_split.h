// Where a target's resident memory is.
#pragma once

#include "heap/parts.h"
#include "inspection/target.h"

struct rss_split {
    struct parts parts;
    uint64_t swap_bytes;
    uint64_t walked_ms;      // by clock_now_ms()
    struct error unwalked;   // why malloc's memory is in PART_ANONYMOUS; ERROR_NONE if it is not
    struct error unfinished; // why the options' `work` failed
};

// Walks the heaps while the process runs on. The options' `work`, if any, follows on the same walk, and may
// read `split`. It fails only if it is cancelled, or the memory cannot be read at all.
bool rss_split_take(struct rss_split *split, struct target *target, struct heap_scan_options options,
                    struct notes *notes, struct error *err);
