// Which blocks point at which, read in one pass over the heap.
#pragma once

#include "graph/graph.h"
#include "heap/roots.h"

// For the work of a scan that has stopped the process, and it fails as that does.
bool references_read(struct graph *graph, struct heap_scan *scan, struct error *err);
