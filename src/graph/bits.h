// A bit for each node.
#pragma once

#include "base/memory.h"

#include <stdbool.h>

static inline size_t bits_bytes(uint32_t count)
{
    return (count / 64 + 1) * sizeof(uint64_t);
}

static inline uint64_t *bits_create(uint32_t count)
{
    return xcalloc(bits_bytes(count), 1);
}

static inline bool bit_is_set(const uint64_t *bits, uint32_t index)
{
    return bits[index / 64] >> index % 64 & 1;
}

static inline void bit_set(uint64_t *bits, uint32_t index)
{
    bits[index / 64] |= 1ULL << index % 64;
}

static inline void bit_clear(uint64_t *bits, uint32_t index)
{
    bits[index / 64] &= ~(1ULL << index % 64);
}
