// A process that runs on allocates between the walk that finds its blocks and the reading of their pointers.
// One new block at the head of a list, or a vector's new buffer, would cut off all that is behind it. So
// pointers that lead to no block are kept, and a second walk finds the blocks that they meant.
#pragma once

#include "heap/holding/fields.h"
#include "heap/kinds.h"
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

// Gives each pointer the node of its field, or else keeps its variable's, or else finds its block's.
void loose_pointers_place(struct loose_pointers *loose, const struct blocks *blocks,
                          const struct fields *fields);

// Set `graph`, and zero the rest.
struct newcomers {
    struct graph *graph;
    struct heap_scan scan;
    struct kinds kinds;
    uint64_t *stayed;   // a bit for each of the graph's blocks
    range_list blocks;  // by address
    uint32_t *nodes;    // for each of those; 0 until something points at it
    VEC(size_t) unread; // those that have a node, and no edges yet
    bool saw_change;
};

void newcomers_deinit(struct newcomers *newcomers);

// Walks the heap again, and adds the new blocks that the pointers lead to, with their
// edges. What was freed meanwhile goes to the root FREED_NAME. False, with the graph as it was, if the
// walk fails.
bool newcomers_add(struct newcomers *newcomers, struct heap_scan *scan, const struct loose_pointers *loose);
// After that: adds an edge to the block at `address`, old or new. newcomers_read() follows the new ones.
void newcomers_link(struct newcomers *newcomers, uint32_t from, uint64_t address);
void newcomers_read(struct newcomers *newcomers);

#define FREED_NAME "(freed while it was read)"
