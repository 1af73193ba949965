// Which words are weak pointers on their face.
#pragma once

#include "graph/graph.h"

// The last pointers to the start of a block. Zero-initialise it.
struct recent_pointers {
    uint64_t buffer_at, last_at; // where they lie; the former is the last that was not an end
    uint32_t buffer, last;       // their blocks
    bool in_run;                 // `buffer` is one of an array of pointers to neighbouring blocks
};

// Gives EDGE_WEAK or 0 for the `word` at `where`, which leads to `block`. Words come by rising address.
//
// A pointer into the middle of a block is often stale or a coincidence; the lowest bits may be a tag. And
// where blocks lie back to back, the end of a buffer is the start of the next block. A vector or a FILE keeps
// that one or two words after the buffer's start.
static inline uint32_t pointer_strength(struct recent_pointers *recent, const struct blocks *blocks,
                                        uint32_t block, uint64_t where, uint64_t word)
{
    if (word - blocks_address(blocks, block) >= WORD)
        return EDGE_WEAK;
    bool is_end = block == recent->buffer + 1 && where - recent->buffer_at - 1 < 2 * WORD &&
                  !recent->in_run && word == blocks_range(blocks, recent->buffer).end;
    if (!is_end) {
        recent->in_run = block == recent->last + 1 && where == recent->last_at + WORD &&
                         recent->last_at - recent->buffer_at <= WORD;
        recent->buffer = block;
        recent->buffer_at = where;
    }
    recent->last = block;
    recent->last_at = where;
    return is_end ? EDGE_WEAK : 0;
}
