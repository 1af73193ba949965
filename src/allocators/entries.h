// The functions that the agent patches.
#pragma once

#include "allocators/allocator.h"

// A function to patch.
struct entry {
    const char *name;
    struct module *module;
    uint64_t address, size;
    enum handler handler;
    struct hook hook;    // without its addresses
    uint64_t substitute; // the address of the hook's `substitute`
    uint64_t pointer;    // where its address is kept, if that is to be changed and not its code
    bool optional;       // the figures stay right if it cannot be patched
};

typedef VEC(struct entry) entry_list;

// Adds an entry unless one has its address already: many names are aliases.
void entries_add(entry_list *entries, struct entry entry);
struct entry entry_for(struct module *module, const struct symbol *symbol, enum handler handler,
                       struct hook hook);
void allocator_entries(const struct allocator *allocator, entry_list *entries);
