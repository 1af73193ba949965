// Which allocators a process has, and which of their functions we patch.
#pragma once

#include "agent/image.h"
#include "base/registry.h"
#include "memory/module.h"
#include "trace/script_plan.h"

enum allocator_kind {
    ALLOCATOR_JEMALLOC,
    ALLOCATOR_TCMALLOC,
    ALLOCATOR_MIMALLOC,
    ALLOCATOR_GLIBC,
    ALLOCATOR_MUSL,
    ALLOCATOR_OTHER,
};

struct allocator {
    enum allocator_kind kind;
    const char *name;
    struct module *module;
    const char *prefix; // of its function names: "je_" and so on, or ""
};

typedef VEC(struct allocator) allocator_list;

// A module that has this symbol carries an allocator for its own use alone, unless it also defines malloc.
struct private_allocator {
    const char *symbol;
};

REGISTRY(private_allocators, struct private_allocator);

// The one that serves the process comes first; libc's own, which it replaces, follows.
void allocators_find(const struct modules *modules, allocator_list *allocators);
// The address of one of its functions, named without the prefix; 0 if it has none.
uint64_t allocator_function(const struct allocator *allocator, const char *name);

// A function to patch.
struct entry {
    const char *name;
    struct module *module;
    uint64_t address, size;
    enum handler handler;
    struct hook hook;    // without its addresses
    uint64_t substitute; // HANDLER_NEW: the address of the function that cannot throw
    uint64_t pointer;    // where its address is kept, if that is to be changed and not its code
    bool optional;       // the figures stay right if it cannot be patched
};

typedef VEC(struct entry) entry_list;

// Adds an entry unless one has its address already: many names are aliases.
void entries_add(entry_list *entries, struct entry entry);
void allocator_entries(const struct allocator *allocator, entry_list *entries);
// The functions of a runtime's own allocator.
void table_entries(const struct script_plan *plan, const struct modules *modules, entry_list *entries);
// The calls that change mappings or install a seccomp filter, and the loader's notice to debuggers.
void system_entries(const struct modules *modules, entry_list *entries);
