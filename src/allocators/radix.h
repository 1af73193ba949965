// Finding the radix tree in which an allocator maps each page to the run of pages that it belongs to. The
// root is an array among the module's variables, and has no symbol in a stripped file.
#pragma once

#include "memory/space.h"

// From the top, an address is an index into the root, one into a middle node, one into a leaf, and an offset
// into a page.
struct radix_shape {
    unsigned root_bits, middle_bits, leaf_bits, page_bits; // `middle_bits` is 0 in a tree of two levels
    unsigned entry_words;                                  // in a leaf
    // The first address of the run that a leaf's entry describes, or 0. `entry` is its first word, and may be
    // anything. This may use space_read(), but not space_stream().
    uint64_t (*run_start)(void *context, struct space *space, uint64_t entry);
    void *context;
};

// The address of the root, or 0 if the module has no such tree with an entry in it. Each variable that leads
// to a leaf with an entry for its own page votes for the root that would have that variable as its slot.
uint64_t radix_find_root(struct space *space, const struct module *module, const struct radix_shape *shape);
