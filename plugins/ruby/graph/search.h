// A conservative search of C structures, whose layout only their mark function knows. It goes from block to
// block of malloc's, and claims each for the node that it started from.
#pragma once

#include "ruby/graph/build.h"

// What the words of a block are taken for. Those of the blocks beyond it are at most weak references, since
// spare capacity keeps stale ones.
enum search_mode {
    SEARCH_STRONG,
    SEARCH_WEAK,
    SEARCH_SIZE_ONLY, // they keep no object alive
};

// Claims the block of a structure that will be searched later, so that no other search takes it.
void search_reserve(struct build *build, uint32_t node, uint64_t address);
// From the structure at `address`, whoever has claimed its block.
void search_structure(struct build *build, uint32_t node, uint64_t address, enum search_mode mode);
// From these words.
void search_range(struct build *build, uint32_t node, struct range range, enum search_mode mode);
// From the variables of a module, as weak references.
void search_module(struct build *build, uint32_t node, const struct module *module);
// Searches for size only are put off until this call, which comes after all others. A stale pointer could
// otherwise lead one to a block that has references, and those would never be found.
void search_for_sizes(struct build *build);
