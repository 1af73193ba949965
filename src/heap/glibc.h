// How glibc 2.27 to 2.42 lay out their heap on x86-64, and the steps of a walk.
#pragma once

#include "heap/chunk.h"
#include "heap/heap.h"

// Since glibc 2.32, a link of a fast bin or a thread's cache is stored xor this.
static inline uint64_t link_mask(uint64_t address)
{
    return address >> 12;
}

#define FAST_BINS 10
#define BINS 127
#define NONCONTIGUOUS 2

struct malloc_state {
    int32_t mutex, flags, has_fast_chunks;
    uint64_t fast_bins[FAST_BINS];
    uint64_t top, last_remainder;
    uint64_t bins[BINS][2]; // an empty one points, twice, 16 bytes before itself
    uint32_t bin_map[4];
    uint64_t next, next_free, attached_threads, system_bytes, max_system_bytes;
};
_Static_assert(sizeof(struct malloc_state) == 2200, "as in glibc");

// It starts each heap of the other arenas.
#define HEAP_ALIGN (64 * MIB)
struct heap_info {
    uint64_t arena, previous, size;
};

// Fills the arenas, their segments by address, and `mapped_bytes`.
bool glibc_find_arenas(struct heap *heap, struct space *space, struct extent data, struct error *err);
// Adds the segments of mapped chunks. False if it was cancelled.
bool glibc_find_mapped(struct heap *heap, struct space *space);

enum chunk_use {
    CHUNK_USED,
    CHUNK_FAST,
    CHUNK_CACHED,
};

// Freed chunks in fast bins and thread caches look used. Sets their `enum chunk_use`, by block index.
bool glibc_find_cached(const struct heap *heap, struct space *space, uint8_t *uses, struct error *err);

void glibc_count_free(struct heap *heap, struct arena *arena, uint64_t size);
// Counts the blocks by their `uses`, and leaves only those that are in use.
void glibc_tally(struct heap *heap, const uint8_t *uses);
