// The live heap as a tree of functions.
#pragma once

#include "inspection/target.h"

enum tree_direction {
    TREE_CALLEES, // from the outermost frame inwards
    TREE_CALLERS, // from the frame that is blamed outwards
};

struct call_node {
    const char *name; // lasts as long as the target, or its maker's table
    uint32_t id;      // the same in every tree of this target and direction; 0 for the root
    uint32_t parent;  // an index
    uint32_t size;    // of its subtree, with itself
    uint32_t depth;
    int64_t total_bytes; // with all below it
    int64_t own_bytes;   // allocated by this function itself
};

// Plain data. The root is first; each node's children follow it, the largest first, each with its subtree.
struct call_tree {
    size_t count;
    bool starts_folded; // only the root unfolds by itself
    struct call_node nodes[];
};

struct call_tree_terms {
    enum tree_direction direction;
    bool with_native;   // else a script's stacks have their script frames alone
    const char *filter; // only the sites whose stacks hold this; may be NULL
};

// A new block; NULL if it was cancelled.
struct call_tree *call_tree_create(struct target *target, struct call_tree_terms terms);

// The index of a node, or 0 if it has gone.
size_t call_tree_find(const struct call_tree *tree, uint32_t id);
