// Ranges of a process's addresses. `end` is the first one that is not in it.
#pragma once

#include "base/vec.h"

#include <stdbool.h>

struct range {
    uint64_t start, end;
};

typedef VEC(struct range) range_list;

static inline uint64_t range_bytes(struct range range)
{
    return range.end - range.start;
}

static inline bool range_holds(struct range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

// Joins it to the last one if they touch.
void ranges_append(range_list *ranges, struct range range);
// For qsort(): by start, ranges or structs that begin with one.
int range_compare(const void *left, const void *right);
