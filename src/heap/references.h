// Which blocks point at which, read in one pass over the heap.
#pragma once

#include "graph/graph.h"
#include "heap/roots.h"

// Call it from the `work` of a stopped scan. A failure that sets no error means that it was cancelled.
bool references_read(struct graph *graph, struct heap_scan *scan, struct error *err);
