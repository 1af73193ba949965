// Telling stale pointers from those that own. malloc does not clear a block, so padding and spare capacity
// keep the pointers of its earlier use, and one of them into a list would make the rest of the list shared.
#pragma once

#include "graph/graph.h"

// On entry EDGE_WEAK marks the pointers into the middle of a block; on return, those that are probably stale.
// `types` has a number for each block, the same for blocks that are alike.
void stale_pointers_mark(struct graph *graph, const uint16_t *types);
