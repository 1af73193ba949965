// Which allocators a process has.
#pragma once

#include "allocators/allocator.h"

// The one that serves the process comes first. libc's own, which it replaces, follows; then the secondary
// ones.
void allocators_find(const struct modules *modules, allocator_list *allocators);
// For reading heaps: adds to that list the allocators that only memory gives away, and names the unknown ones
// that it can. Their functions have no symbols, so they cannot be hooked or called.
void allocators_find_stripped(struct modules *modules, allocator_list *allocators);
// The one that a call of malloc() reaches, or NULL if none has that name.
const struct allocator *allocators_malloc_provider(const allocator_list *allocators);
// glibc's, where it would be even in a stripped program. Its `module` is NULL if the process has no modules.
struct allocator allocators_presume_glibc(const struct modules *modules);
