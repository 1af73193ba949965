// A holder's part of the dominator tree.
#pragma once

#include "analysis/holders/list.h"
#include "analysis/holders/sharing.h"

// Some subtrees, less the subtrees in them that another claim has. The text is the graph's.
struct claim {
    enum holder_kind kind;
    const char *name;
    const char *type;  // as declared, or NULL
    const char *group; // as in `struct variable`
    const char *key;   // for its id, if `name` holds a count; else NULL
    place_list tops;
    uint64_t bytes;
};

typedef VEC(struct claim) claim_list;

// Merges those of one name, then the small ones of a group, and then all but the largest.
void claims_merge(claim_list *claims, struct graph *graph);
void claims_sort(claim_list *claims);
void claims_deinit(claim_list *claims);
// The claim, with no tops yet, of what no root reaches.
struct claim claim_of_unreached(const struct graph *graph, uint64_t bytes);
