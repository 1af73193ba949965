// The variables of a Java program: static fields, thread-locals and frames; and the VM's own roots.
#pragma once

#include "jvm/graph/heap.h"

// Also marks the nodes that are `pinned`, and the references that are `replaced`. `details` gets, by
// pair_key() of a variable and its object, what `roots` shows in place of the variable's name.
void java_variables_add(struct java_heap *heap, struct map *details);

static inline uint64_t pair_key(uint32_t first, uint32_t second)
{
    return (uint64_t)first << 32 | second;
}
