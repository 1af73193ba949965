// Finding the words that point into a block. They are looked up in batches, whose cache misses overlap.
#pragma once

#include "graph/blocks.h"

// Gets, in the order in which they were passed in, the caller's `source` of each word that may be a pointer,
// and the block that it points into or NO_BLOCK.
typedef void pointer_visitor(void *context, const uint64_t *sources, const uint32_t *targets, size_t count);

// The caller sets the first three members, and flushes after the last word.
struct pointers {
    const struct blocks *blocks;
    pointer_visitor *visit;
    void *context;

    size_t count;
    uint64_t sources[FIND_BATCH], addresses[FIND_BATCH];
};

// The source of word `i` is `source + i * step`.
void pointers_sift(struct pointers *pointers, const uint64_t *words, size_t count, uint64_t source,
                   uint64_t step);
void pointers_flush(struct pointers *pointers);
