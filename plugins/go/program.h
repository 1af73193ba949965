// A Go program, and where its runtime keeps what we read. No symbol is needed: each variable is found in the
// code of a function that uses it.
#pragma once

#include "go/functions.h"
#include "memory/space.h"

struct go_program {
    const struct go_layout *layout;
    struct go_functions functions;
    uint64_t profile_rate, buckets;       // MemProfileRate, mbuckets
    uint64_t heap, stats, controller;     // mheap_, memstats, gcController
    uint64_t goroutine_count, goroutines; // allglen, allgptr
};

// Fails, saying why, for a release or a build that is not known; with ERROR_AGAIN if it may not have started.
bool go_program_find(struct go_program *program, const struct modules *modules, struct error *err);
