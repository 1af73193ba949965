// How glibc 2.27 to 2.43 lay out their heap on x86-64, and the steps of a walk.
#pragma once

#include "allocators/glibc/chunk.h"
#include "allocators/heap.h"

// Since glibc 2.32, a link of a fast bin or a thread's cache is stored xor this.
static inline uint64_t link_mask(uint64_t address)
{
    return address >> 12;
}

#define FAST_BINS 10
#define BINS 127
#define NONCONTIGUOUS 2

// An arena is its header, its fast bins, which glibc 2.43 did away with, and its state.
struct arena_header {
    int32_t mutex, flags;
};
struct fast_bins {
    int32_t has_chunks;
    uint64_t heads[FAST_BINS];
};
struct malloc_state {
    uint64_t top, last_remainder;
    uint64_t bins[BINS][2]; // an empty one points, twice, 16 bytes before itself
    uint32_t bin_map[4];
    uint64_t next, next_free, attached_threads, system_bytes, max_system_bytes;
};

static inline uint64_t arena_state_offset(bool has_fast_bins)
{
    return sizeof(struct arena_header) + (has_fast_bins ? sizeof(struct fast_bins) : 0);
}

static inline uint64_t arena_size(const struct heap *heap)
{
    return arena_state_offset(heap->has_fast_bins) + sizeof(struct malloc_state);
}

// The same release began to end a mapped chunk one header short of its mapping.
static inline uint64_t mapped_tail_bytes(const struct heap *heap)
{
    return heap->has_fast_bins ? 0 : CHUNK_HEADER;
}

// It starts each heap of the other arenas.
#define HEAP_ALIGN (64 * MIB)
struct heap_info {
    uint64_t arena, previous, size;
};

// Fills the arenas, their segments by address, and malloc's account of its mapped chunks.
bool glibc_find_arenas(struct heap *heap, struct space *space, struct range data, struct error *err);
// Adds the segments of mapped chunks. False if it was cancelled.
bool glibc_find_mapped(struct heap *heap, struct space *space);

// One pass over the chunks.
struct chunk_walk {
    struct heap *heap;
    struct space *space;
    const char *activity; // for progress
    bool tolerant;
    bool first; // it fills `heap->foreign`
    // `in_use` is what the headers say. The chunk of a SEGMENT_MAPPED has the size of its block plus WORD
    // too.
    void (*visit)(void *context, const struct segment *segment, uint64_t chunk, uint64_t size, bool in_use);
    void (*end_segment)(void *context, const struct segment *segment); // may be NULL
    void *context;
    struct error *err;
};

bool glibc_walk_chunks(struct chunk_walk walk);
// Notes a contradiction, which `err` describes, if the walk is `tolerant`; gives that.
bool glibc_tolerate(struct heap *heap, bool tolerant, const struct error *err);

// Freed chunks in fast bins and thread caches look used. These mark them in their segments' `freed`.
// The first gives the number that it marked, or -1 on failure.
int64_t glibc_mark_fast_bins(struct heap *heap, struct space *space, bool tolerant, struct error *err);
// Whether a block has the size of a thread's cache.
bool glibc_may_be_cache(uint64_t block_bytes);
// If the block is one, appends the blocks in it to `cached`.
void glibc_mark_cache(struct heap *heap, struct space *space, struct range block, range_list *cached);

static inline bool chunk_is_freed(const struct segment *segment, uint64_t chunk)
{
    uint64_t bit = (chunk - segment->range.start) / CHUNK_MIN;
    return segment->freed && segment->freed[bit / 64] >> bit % 64 & 1;
}
