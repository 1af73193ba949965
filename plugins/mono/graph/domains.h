// Two tables of a MonoDomain that Mono's interface does not give. Their places differ between releases, so
// they are known by what they hold, and read from outside, where a wrong pointer does no harm.
#pragma once

#include "base/vec.h"
#include "memory/memory.h"

typedef VEC(uint64_t) vtable_list;

// Appends the vtables of the classes that are in use, up to `limit` in all. False if it finds no such table.
bool domain_list_vtables(const struct memory *memory, uint64_t domain, vtable_list *vtables, size_t limit);

// Where each thread keeps a [ThreadStatic] field: in which block of its static data, and where in that.
struct static_place {
    uint32_t block, offset;
};

bool domain_find_thread_static(const struct memory *memory, uint64_t domain, uint64_t field,
                               struct static_place *slot);
