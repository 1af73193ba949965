// Ranges of a process's addresses. `end` is the first one that is not in it.
#pragma once

#include "base/vec.h"

#include <stdbool.h>

#define WORD sizeof(uint64_t)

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

// The addresses that are in both; empty if there are none.
static inline struct range range_overlap(struct range a, struct range b)
{
    uint64_t start = MAX(a.start, b.start), end = MIN(a.end, b.end);
    return (struct range){start, MAX(start, end)};
}

// Appends `range`, or merges it into the last one if they are adjacent.
void ranges_append(range_list *ranges, struct range range);
// For qsort(): orders ranges, or structs that begin with one, by their start.
int range_compare(const void *left, const void *right);

const void *range_search(const void *items, size_t count, size_t item_size, uint64_t address);
// In a sorted vector of ranges, or of structs that begin with one: the element that holds `address`, or NULL.
#define range_find(vec, address) range_search((vec)->items, (vec)->count, sizeof *(vec)->items, address)
