// A process that runs on allocates between the walk that finds its blocks and the reading of their pointers.
// One new block at the head of a list, or a vector's new buffer, would cut off all that is behind it. So
// pointers that lead to no block are kept, and a second walk finds the blocks that they meant.
#pragma once

#include "graph/graph.h"
#include "heap/scan.h"

struct loose_pointer {
    uint64_t address;
    uint64_t where; // it lies
    uint32_t node;  // that has it
};

// Zero-initialised, it keeps none.
struct loose_pointers {
    VEC(struct loose_pointer) list;
    size_t limit;
};

// Makes searches of `blocks` try the addresses that the heap may grow into, too.
void loose_pointers_init(struct loose_pointers *loose, struct blocks *blocks);

static inline void loose_pointers_add(struct loose_pointers *loose, struct loose_pointer pointer)
{
    if (loose->list.count < loose->limit && pointer.address % WORD == 0)
        vec_push(&loose->list, pointer);
}

// If the heap has changed since `scan` walked it, adds the new blocks that the pointers lead to, with their
// edges. What was freed meanwhile goes to the root FREED_NAME. A walk that fails leaves the graph as it is.
void newcomers_add(struct graph *graph, struct heap_scan *scan, const struct loose_pointers *loose);

#define FREED_NAME "(freed while it was read)"
