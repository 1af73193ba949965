// Fragmentation: the free memory that malloc cannot give back, and the live blocks that are the cause.
#pragma once

#include "heap/lost.h"
#include "inspection/target.h"

// Live blocks of one type and site, each of which shares a page or a slab with free memory.
struct pinning_group {
    const struct kind *kind;
    struct stack *stack;   // NULL if the agent did not see them
    uint64_t pinned_bytes; // the free bytes of each page or slab, in equal shares for the blocks in it
    struct amount live;
    uint64_t example; // the address of the block that pins most
    uint64_t example_bytes;
};

// All of it is resident.
struct pinned {
    uint64_t free_bytes;      // as "malloc free" in `rss`
    uint64_t trimmable_bytes; // of those
    uint64_t pinned_bytes;    // of those; the allocator keeps the rest for its own reasons
    VEC(struct pinning_group *) groups;
    struct kinds kinds;
};

// Walks the heap while the process runs on. Call pinned_deinit() even on failure.
bool pinned_find(struct pinned *pinned, struct target *target, struct walk_terms terms, struct notes *notes,
                 struct error *err);
void pinned_deinit(struct pinned *pinned);
