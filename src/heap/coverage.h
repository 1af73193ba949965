// A set of addresses that tells how much of a range it covers. Quick when ranges are asked for in order.
#pragma once

#include "memory/memory.h"

// Zero-initialised, it is empty.
struct coverage {
    range_list ranges; // by address, and apart
    size_t next;       // where the last question ended
};

// Adds the resident pages of `range`, which lies above all that was added before.
void coverage_add_resident(struct coverage *coverage, const struct memory *memory, struct range range);
// `ranges` are by rising address.
void coverage_remove(struct coverage *coverage, const range_list *ranges);
uint64_t coverage_bytes(struct coverage *coverage, struct range range);
void coverage_deinit(struct coverage *coverage);
#define scoped_coverage SCOPED(coverage_deinit)
