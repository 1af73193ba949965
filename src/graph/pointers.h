// Finding the words that point into a block. They are looked up in batches, whose cache misses overlap.
#pragma once

#include "graph/blocks.h"

// Gets, in the order in which they were passed in, the caller's `source` of each word that may be a pointer,
// and the block that it points into or NO_BLOCK.
typedef void pointer_visitor(void *context, const uint64_t *sources, const uint32_t *targets, size_t count);

// The values from `lowest` to `lowest + span`.
struct byte_range {
    uint8_t lowest, span;
};

// The caller sets the first three members, and flushes after the last word.
struct pointers {
    const struct blocks *blocks;
    pointer_visitor *visit;
    void *context;

    struct byte_range fourth_byte, sixth_byte; // of the blocks' addresses below 4 GiB, and of the others
    uint64_t last_word, last_end, last_source; // of the previous call, for a pointer that straddles two
    size_t count;
    uint64_t sources[FIND_BATCH], addresses[FIND_BATCH];
};

// `words` were read at `address`. The source of word `i` is `source + i * step`. An aligned word counts if it
// points anywhere into a block; an unaligned one, as in a packed struct, only if it points to a block's
// start.
void pointers_sift(struct pointers *pointers, uint64_t address, const uint64_t *words, size_t count,
                   uint64_t source, uint64_t step);
void pointers_flush(struct pointers *pointers);
