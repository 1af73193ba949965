// Which blocks a root reaches, and by what path.
#pragma once

#include "graph/links.h"

struct graph {
    // Set by the caller: keep a shortest path to each block, at the cost of remembering nearly every
    // pointer.
    bool shortest;

    uint32_t count;
    uint64_t *reached; // a bit for each block
    uint64_t *covered; // the same for those that a root or a lost block reaches
    uint32_t *via;     // with `shortest`: the block before each reached one; NO_BLOCK after a root
    struct links links;
    VEC(uint32_t) queue;
};

// Starts a graph of `count` blocks. Add the roots next, then the pointers in order of their source block.
// graph_deinit() is safe on a zero-initialised graph.
void graph_reset(struct graph *graph, uint32_t count);
void graph_add_root(struct graph *graph, uint32_t block);
// A pointer_visitor (graph/pointers.h), whose sources are blocks.
void graph_add_pointers(void *graph, const uint64_t *sources, const uint32_t *targets, size_t count);
// Completes `reached` and `via`. It reads nothing more, so the process may run again by now.
void graph_mark(struct graph *graph);
// Fills `covered`, and drops the pointers.
void graph_classify_lost(struct graph *graph);
void graph_deinit(struct graph *graph);

static inline bool bit_is_set(const uint64_t *bits, uint32_t index)
{
    return bits[index / 64] >> index % 64 & 1;
}

static inline bool graph_is_lost(const struct graph *graph, uint32_t block)
{
    return !bit_is_set(graph->reached, block);
}

// Lost, and not reachable from another lost block. In a lost cycle, one block counts as directly lost.
static inline bool graph_is_lost_directly(const struct graph *graph, uint32_t block)
{
    return !bit_is_set(graph->covered, block);
}
