// Which blocks point at which, read in one pass over the heap, and which of them a root reaches.
// It takes up to 12 bytes for each block, and 4 for each pointer that it has to remember.
#pragma once

#include "heap/roots.h"

// In `via`; any other value is one more than the index of the block through which it was reached.
#define VIA_NOTHING 0
#define VIA_ROOT UINT32_MAX
#define VIA_LOST (UINT32_MAX - 1) // only lost blocks point at it

struct graph {
    // Set by the caller. It makes each path a shortest one, at the cost of remembering nearly every pointer.
    bool shortest;

    uint32_t *via; // for each block
    uint32_t *first_edge;
    VEC(uint32_t) edges, queue;
    uint32_t read; // blocks whose edges have begun
};

// For the work of a still survey. False if it was cancelled. All zeros can be deinitialised.
bool graph_build(struct graph *graph, struct survey *survey);
// Completes `via`. It reads nothing more, so the process may run again by now.
void graph_mark(struct graph *graph);
// Drops the edges. Afterwards a lost block is VIA_NOTHING only if it is lost directly; one block of a lost
// cycle is.
void graph_classify_lost(struct graph *graph);
void graph_deinit(struct graph *graph);

static inline bool graph_is_lost(const struct graph *graph, uint32_t block)
{
    return graph->via[block] == VIA_NOTHING || graph->via[block] == VIA_LOST;
}
