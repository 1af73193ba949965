// The best path from a root to each node: the shortest from the earliest rank. A weak edge is taken only
// to a node that nothing else reaches.
#pragma once

#include "graph/graph.h"

struct paths {
    uint32_t *via;       // the node before each; a root's is itself, and NO_NODE means that none reaches it
    VEC(uint32_t) order; // the nodes that are reached, each after its `via`
    // If the source has `guessed_size`: a bit for each node that a known root reaches only by a weak edge.
    uint64_t *guessed;
};

// It flags each edge that only leads to a node with a better path as EDGE_OUTRANKED. False if it was
// cancelled. Call paths_deinit() even then.
bool paths_find(struct paths *paths, struct graph *graph);
void paths_deinit(struct paths *paths);

#define PATHS_NODE_BYTES 9
