// How glibc 2.17 to 2.43 lay out their heap on a 64-bit processor, and the steps of a walk.
#pragma once

#include "allocators/glibc/chunk.h"
#include "allocators/heap.h"

#define OLDEST_MINOR 17
#define NEWEST_MINOR 43
#define KNOWN_VERSIONS "2.17 to 2.43"

// Sizes are of whole chunks, with their 8 bytes of header, as in mallinfo2().
struct arena {
    uint64_t address, state; // of its header, and of its struct malloc_state
    uint64_t system_bytes;   // what it has from the kernel
    uint64_t free_bytes;     // in bins, fast bins and the top
    uint64_t cached_bytes;   // freed into a thread's cache; mallinfo2() counts them as in use
    uint64_t top_bytes, largest_free_bytes;
    uint64_t used_blocks, free_blocks;
    uint64_t state_hash;
};

enum segment_kind {
    SEGMENT_CURRENT, // `last` is its arena's top chunk
    SEGMENT_FULL,    // `last` is an empty header
    SEGMENT_MAPPED,  // one chunk with a mapping of its own
};

struct segment {
    struct range range;
    uint64_t first, last; // chunks
    enum segment_kind kind;
    uint32_t arena;  // its index; 0 is the main arena
    uint64_t *freed; // a bit for each CHUNK_MIN bytes: a chunk there is freed, but looks used. May be NULL
};

// One for each chunk size up to 1 KiB, then one for each power of two.
#define SIZE_CLASSES 104

// What lies between an arena's header and its state.
enum arena_layout {
    ARENA_NO_FAST_BINS, // since glibc 2.43
    ARENA_FAST_BINS,    // since 2.27: a struct fast_bins
    ARENA_FAST_HEADS,   // only its `heads`
    ARENA_LAYOUTS
};

struct glibc_heap {
    struct heap *common;
    size_t page_bytes;
    VEC(struct arena) arenas;     // none if malloc was never called
    VEC(struct segment) segments; // by address
    uint64_t main_arena;
    uint64_t heap_align; // of the other arenas' heaps, and the room that each has
    enum arena_layout layout;
    bool has_attached_threads;            // since glibc 2.23, and in Red Hat's 2.17
    bool has_caches;                      // since 2.26
    struct range params;                  // malloc's own pointer to its first chunk
    uint64_t mapped_bytes, mapped_blocks; // in chunks of their own: the bytes by malloc's account
    uint64_t mapped_cached_bytes;         // of those: freed into a thread's cache, since glibc 2.43
    struct size_class classes[SIZE_CLASSES];
};

static inline const struct segment *glibc_segment_at(const struct glibc_heap *heap, uint64_t address)
{
    return range_find(&heap->segments, address);
}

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

static inline uint64_t arena_state_offset(enum arena_layout layout)
{
    const uint64_t between[] = {
        [ARENA_FAST_BINS] = sizeof(struct fast_bins), [ARENA_FAST_HEADS] = FAST_BINS * WORD};
    return sizeof(struct arena_header) + between[layout];
}

static inline uint64_t arena_size(const struct glibc_heap *heap)
{
    return arena_state_offset(heap->layout) + sizeof(struct malloc_state) -
           (heap->has_attached_threads ? 0 : WORD);
}

// Since glibc 2.43 a mapped chunk ends one header short of its mapping.
static inline uint64_t mapped_tail_bytes(const struct glibc_heap *heap)
{
    return heap->layout == ARENA_NO_FAST_BINS ? CHUNK_HEADER : 0;
}

#define HEAP_ALIGN (64 * MIB) // unless the tunable glibc.malloc.hugetlb asks for huge pages
#define HUGE_PAGES_A_HEAP 4

// The header of each heap of an arena other than the main one.
struct heap_info {
    uint64_t arena, previous, size;
};

// A copy of the variables among which the main arena lies.
struct glibc_data {
    uint64_t start;
    size_t size;
    const uint64_t *words;
};

// Finds malloc's parameters, `mp_`, and from them its account of the mapped chunks. `contiguous` says that
// the main arena, whose `state` this is, has all its memory from brk(). `*first_start` is where that memory
// begins.
bool glibc_find_params(struct glibc_heap *heap, const struct glibc_data *data,
                       const struct malloc_state *state, bool contiguous, uint64_t *first_start);
// How many of the `size` bytes from `start` come before the first that is in no mapping.
uint64_t glibc_mapped_bytes(const struct maps *maps, uint64_t start, uint64_t size);
// Fills the arenas, their segments by address, and malloc's account of its mapped chunks.
bool glibc_find_arenas(struct glibc_heap *heap, struct space *space, struct range data, struct error *err);
// Whether any arena's bins or top differ from what glibc_find_arenas() found.
bool glibc_has_changed(const struct glibc_heap *heap, const struct space *space);
// For a main arena that could not grow with brk(): adds its segments, of which the first starts at
// `first_start`, and sets its `top_bytes`. Returns the size of the segments that were found.
uint64_t glibc_find_scattered(struct glibc_heap *heap, struct space *space, uint64_t top,
                              uint64_t first_start);
// Adds the segments of mapped chunks. It leaves a mapping after `misses_max` pages in a row that start none.
// False if it was cancelled.
bool glibc_find_mapped(struct glibc_heap *heap, struct space *space, uint64_t misses_max);

// One pass over the chunks.
struct chunk_walk {
    struct glibc_heap *heap;
    struct space *space;
    const char *activity; // for progress
    bool tolerant;
    bool first; // only the first pass fills `heap->common->foreign`
    // `in_use` is what the headers say. The chunk of a SEGMENT_MAPPED has the size of its block plus WORD
    // too.
    void (*visit)(void *context, const struct segment *segment, uint64_t chunk, uint64_t size, bool in_use);
    void (*end_segment)(void *context, const struct segment *segment); // may be NULL
    void *context;
    struct error *err;
};

bool glibc_walk_chunks(struct chunk_walk walk);
// Freed chunks in fast bins and thread caches look used. These mark them in their segments' `freed`.
// glibc_mark_fast_bins() returns the number of chunks marked, or -1 on failure.
int64_t glibc_mark_fast_bins(struct glibc_heap *heap, struct space *space, bool tolerant, struct error *err);
// Whether a block has the size of a thread's cache.
bool glibc_may_be_cache(const struct glibc_heap *heap, uint64_t block_bytes);
// If `block` is a thread's cache, marks the blocks in its bins and appends them to `cached`.
void glibc_mark_cache(struct glibc_heap *heap, struct space *space, struct range block, range_list *cached);

// After glibc_find_arenas(): adds up the heap. Without `keep_blocks` it takes a bit for every 32 bytes at
// most.
bool glibc_walk(struct glibc_heap *heap, struct space *space, struct walk_options options, struct error *err);
bool glibc_each_block(struct glibc_heap *heap, struct space *space, block_visitor *visit, void *context);

size_t size_class_of(uint64_t chunk_bytes);
// The largest chunk of a class.
uint64_t size_class_limit(size_t index);

static inline bool chunk_is_freed(const struct segment *segment, uint64_t chunk)
{
    uint64_t bit = (chunk - segment->range.start) / CHUNK_MIN;
    return segment->freed && segment->freed[bit / 64] >> bit % 64 & 1;
}
