// The totals of an allocator whose heap we cannot walk, from its own statistics. It runs code in the target.
#pragma once

#include "allocators/allocator.h"

struct allocator_totals {
    bool split;          // `used_bytes` is known, and the rest of `held_bytes` is free
    uint64_t held_bytes; // what it has from the kernel for blocks, and has not given back
    uint64_t used_bytes;
};

bool allocator_has_statistics(const struct allocator *allocator);
bool allocator_totals(const struct allocator *allocator, bool ignore_seccomp, struct allocator_totals *totals,
                      struct error *err);
