// The arithmetic of sampling by bytes, in integers: floating point would touch the target's flags.
// The inspector uses it too, to weigh the blocks that it lists.
#pragma once

#include "agent/region.h"

#define SAMPLE_BYTES_MAX (1ULL << 32)

// An exponentially distributed gap with the given mean, from 64 random bits.
static inline uint64_t poisson_gap(uint64_t mean, uint64_t random)
{
    // -log2 of a uniform number, with 24 bits of fraction: each squaring gives one.
    unsigned zeros = (unsigned)__builtin_clzll(random | 1);
    uint64_t mantissa = (random | 1) << zeros >> 32, fraction = 0;
    for (unsigned bit = 0; bit < 24; bit++) {
        mantissa = mantissa * mantissa >> 31;
        uint64_t carry = mantissa >> 32;
        fraction = fraction << 1 | carry;
        mantissa >>= carry;
    }
    uint64_t minus_log2 = ((zeros + 1ULL) << 24) - fraction, ln2 = 2977044472; // ln 2 * 2^32
    return (uint64_t)((unsigned __int128)(minus_log2 * ln2) * mean >> 56);
}

// What one sampled block stands for.
struct weight {
    uint64_t blocks; // in units of 2^-WEIGHT_SHIFT
    uint64_t bytes;
};

// A block is sampled with probability p = 1 - exp(-size / mean), and weighs 1 / p. An empty block is
// sampled as if it had one byte.
static inline struct weight poisson_weight(uint64_t size, uint64_t mean)
{
    uint64_t counted_bytes = size ?: 1, one = 1ULL << 24;
    if (!mean || mean > SAMPLE_BYTES_MAX || counted_bytes / 16 >= mean)
        return (struct weight){.blocks = 1 << WEIGHT_SHIFT, .bytes = size};
    // q = p / x for x = counted_bytes / mean: a short series at x / 256, then q(2x) = q(x) * (1 - x * q(x) /
    // 2).
    uint64_t x = (counted_bytes << 24) / mean, small = x >> 8;
    uint64_t q = one - small / 2 + (small * small >> 24) / 6;
    for (unsigned halvings = 8; halvings > 0; halvings--)
        q = q * (one - ((x >> halvings) * q >> 25)) >> 24;
    uint64_t bytes = ((mean << 24) + q / 2) / q;
    bytes = bytes > counted_bytes ? bytes : counted_bytes;
    return (struct weight){.blocks = ((bytes << WEIGHT_SHIFT) + counted_bytes / 2) / counted_bytes,
                           .bytes = size ? bytes : 0};
}
