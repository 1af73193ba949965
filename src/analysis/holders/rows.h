// From the holders' claims to rows: what fills each, and the rows that it opens into.
#pragma once

#include "analysis/holders/claim.h"
#include "graph/paths.h"
#include "trace/counters/counter_reader.h"

#define NOTED_SHARE 100 // of the heap; less that is unreachable, or held by a guess, needs no explaining

// Each row's `example` is a node plus 1, and not yet an ID. `reader` may be NULL. False if it was cancelled.
bool rows_add(struct holder_list *list, const claim_list *claims, struct graph *graph,
              const struct paths *paths, const struct dominators *tree, struct counter_reader *reader);
// Appends a row with its id, kind, name and bytes, and gives its index.
uint32_t rows_add_bare(struct holder_list *list, const struct claim *claim, uint32_t parent);
