// The dominator tree: a node's parent is the last node on every path to it, so what lies below a node would
// be freed with it.
#pragma once

#include "graph/graph.h"

// Nodes have places in preorder, so a subtree is a run of places. Place 0 stands above all roots. The nodes
// that no root reaches follow the tree, each by itself.
struct dominators {
    uint32_t count;   // of places: one more than the nodes
    uint32_t reached; // the places of the tree, 0 included
    uint32_t *places; // by node
    uint32_t *nodes;  // by place
    uint32_t *ends;   // the place after each subtree
    uint64_t *before; // the bytes at all earlier places; it has one element more
};

// At most, beside two words for an edge that closes a cycle or joins two paths.
#define DOMINATORS_NODE_BYTES 28

// Leaves out the outranked edges. False if it was cancelled. Call dominators_deinit() even then.
bool dominators_find(struct dominators *tree, const struct graph *graph);
void dominators_deinit(struct dominators *tree);

static inline uint64_t dominators_retained(const struct dominators *tree, uint32_t place)
{
    return tree->before[tree->ends[place]] - tree->before[place];
}

static inline uint64_t dominators_own(const struct dominators *tree, uint32_t place)
{
    return tree->before[place + 1] - tree->before[place];
}

#define dominators_each_child(child, tree, place) \
    for (uint32_t child = (place) + 1; child < (tree)->ends[place]; child = (tree)->ends[child])
