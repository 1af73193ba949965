// Ranges of a process's addresses. `end` is the first one that is not in it.
#pragma once

#include "base/vec.h"

#include <stdbool.h>

struct extent {
    uint64_t start, end;
};

typedef VEC(struct extent) extent_list;

static inline uint64_t extent_bytes(struct extent extent)
{
    return extent.end - extent.start;
}

static inline bool extent_holds(struct extent extent, uint64_t address)
{
    return address >= extent.start && address < extent.end;
}

// Joins it to the last one if they touch.
void extents_append(extent_list *extents, struct extent extent);
// For qsort(): by start, extents or structs that begin with one.
int extent_compare(const void *left, const void *right);
