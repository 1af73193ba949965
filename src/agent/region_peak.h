// The part of the region that holds the peak. agent/counting/peak.h explains how it is kept.
#pragma once

#include <stdint.h>

// The most that a thread keeps unpublished, in all and for any one site.
#define PEAK_STEP_MAX 65536

// A stamped word holds bytes and the serial number of a peak, so that one swap changes both.
#define PEAK_SERIAL_BITS 21
#define STAMPED_BYTES_MAX (INT64_MAX >> PEAK_SERIAL_BITS)

static inline uint64_t stamped(int64_t bytes, uint32_t serial)
{
    bytes = bytes < 0 ? 0 : bytes < STAMPED_BYTES_MAX ? bytes : STAMPED_BYTES_MAX;
    return (uint64_t)bytes << PEAK_SERIAL_BITS | serial % (1U << PEAK_SERIAL_BITS);
}

static inline int64_t stamped_bytes(uint64_t word)
{
    return (int64_t)(word >> PEAK_SERIAL_BITS) & STAMPED_BYTES_MAX;
}

static inline uint32_t stamped_serial(uint64_t word)
{
    return word % (1U << PEAK_SERIAL_BITS);
}

// Of the heap, without mappings.
struct region_peak {
    int64_t live_bytes;   // as published
    uint64_t highest;     // stamped: the peak, whose serial number rises with each new one
    int64_t summit_bytes; // a thread that finds the heap above this publishes before it frees
} __attribute__((aligned(64)));

struct site_peak {
    int64_t live_bytes; // as published
    int64_t peak_bytes; // its own highest
    uint64_t at_peak;   // stamped: `live_bytes` at that peak, saved before the first change after it
    uint64_t unused;
};

// `highest` is that of `struct region_peak`.
static inline int64_t site_bytes_at_peak(const struct site_peak *site, uint64_t highest)
{
    return stamped_serial(site->at_peak) == stamped_serial(highest) ? stamped_bytes(site->at_peak)
                                                                    : site->live_bytes;
}
