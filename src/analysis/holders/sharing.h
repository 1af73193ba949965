// Which of a node's children in the dominator tree lead to each of the others.
#pragma once

#include "graph/dominators.h"

#define SHARERS_MAX 3

typedef VEC(uint32_t) place_list;

struct share {
    uint32_t sharers[SHARERS_MAX]; // places, rising; 0 in an unused element
    bool more;                     // there are others too
    place_list shared;             // what these lead to, and no other does
    uint64_t bytes;
};

typedef VEC(struct share) share_list;

// `owners` are some children of `parent`, by rising place, and the other children are shared among them. A
// share in the result may be empty. False if it was cancelled.
bool shares_find(share_list *shares, const struct graph *graph, const struct dominators *tree,
                 uint32_t parent, const place_list *owners);
void shares_deinit(share_list *shares);
