// Which blocks point at which, read in one pass over the heap.
#pragma once

#include "graph/pointers.h"
#include "graph/reach.h"
#include "heap/roots.h"

struct sifting {
    bool by_address; // a word's source is its address, and not its block
    // Called with the context of `pointers` when a block is about to be read. May be NULL.
    void (*before)(void *context, uint32_t block);
};

// Passes the words of each block through `pointers`, and flushes it. False if it was cancelled.
bool references_sift(struct pointers *pointers, struct space *space, struct sifting sifting);
// Call it from the `work` of a stopped scan. A failure that sets no error means that it was cancelled.
bool references_read(struct reach *reach, struct heap_scan *scan, struct error *err);
