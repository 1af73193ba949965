// Dividing the dominator tree among holders, so that each byte is in one.
#pragma once

#include "analysis/holders/claim.h"
#include "graph/paths.h"

// Appends the holders, the largest first. False if it was cancelled.
bool claims_find(claim_list *claims, struct graph *graph, const struct paths *paths,
                 const struct dominators *tree);
