// Who holds a heap's memory, from its graph.
#pragma once

#include "analysis/holders/list.h"
#include "graph/dominators.h"
#include "graph/paths.h"
#include "trace/counters/counter_reader.h"

// Appends the rows. Each `example` is a node plus 1, and no ID. `reader` may be NULL. Where our
// memory is too short for the dominator tree, `tree` stays empty, and the rows are coarser and say so.
// Deinit `paths` and `tree`, which arrive zero-initialised, even on failure.
bool holders_find(struct holder_list *list, struct graph *graph, struct paths *paths, struct dominators *tree,
                  struct counter_reader *reader, struct error *err);

// The rows as users get them, from a graph of the target. Deinit the list even on failure.
bool holders_of_graph(struct holder_list *list, struct target *target, struct graph *graph,
                      struct error *err);
// Reads the heap of a target's `source`. Deinit the list even on failure.
bool holders_read(struct holder_list *list, struct target *target, const struct object_source *source,
                  struct walk_terms terms, struct error *err);
