// Sifting words for those that point into a block. They are looked up in batches, whose cache misses overlap.
#pragma once

#include "heap/blocks.h"

// Gets, in the order of their offer, the caller's `source` of each pointer and the block that it points into.
typedef void pointer_visitor(void *context, const uint64_t *sources, const uint32_t *targets, size_t count);

// The caller sets the first three, and flushes after the last word.
struct pointers {
    const struct blocks *blocks;
    pointer_visitor *visit;
    void *context;

    size_t count;
    uint64_t sources[FIND_BATCH], addresses[FIND_BATCH];
};

void pointers_flush(struct pointers *pointers);

// It stores the word whatever it is: whether a word is a pointer is more than a branch can predict.
static inline void pointers_offer(struct pointers *pointers, uint64_t source, uint64_t word)
{
    const struct extent bounds = pointers->blocks->bounds;
    size_t count = pointers->count;
    pointers->sources[count] = source;
    pointers->addresses[count] = untagged(word);
    pointers->count = count += untagged(word) - bounds.start < bounds.end - bounds.start;
    if (count == FIND_BATCH)
        pointers_flush(pointers);
}
