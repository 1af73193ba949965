#include "graph/pointers.h"

void pointers_flush(struct pointers *pointers)
{
    uint32_t targets[FIND_BATCH];
    blocks_find_many(pointers->blocks, pointers->addresses, pointers->count, targets);
    pointers->visit(pointers->context, pointers->sources, targets, pointers->count);
    pointers->count = 0;
}

void pointers_sift(struct pointers *pointers, const uint64_t *words, size_t count, uint64_t source,
                   uint64_t step)
{
    const struct range bounds = pointers->blocks->bounds, gap = pointers->blocks->gap;
    for (size_t i = 0; i < count; i++) {
        // One branch, which goes the same way for all text and noise; two would not.
        uint64_t address = untagged(words[i]);
        int outside = address - bounds.start >= range_bytes(bounds);
        if (outside | (address - gap.start < range_bytes(gap)))
            continue;
        pointers->sources[pointers->count] = source + i * step;
        pointers->addresses[pointers->count++] = address;
        if (pointers->count == FIND_BATCH)
            pointers_flush(pointers);
    }
}
