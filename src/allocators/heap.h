// glibc's heap, as a walk from outside finds it. No symbol is needed.
#pragma once

#include "graph/blocks.h"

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

struct size_class {
    uint64_t used_blocks, used_bytes, free_blocks, free_bytes;
};

struct heap {
    VEC(struct arena) arenas;     // none if malloc was never called
    VEC(struct segment) segments; // by address
    uint64_t main_arena;
    bool has_fast_bins;
    struct range params;                  // malloc's own pointer to its first chunk
    uint64_t mapped_bytes, mapped_blocks; // in chunks of their own: the bytes by malloc's account
    uint64_t unfound_bytes;               // of those, in chunks that are not among the segments

    struct blocks blocks; // those in use, if the walk was to keep them
    struct size_class classes[SIZE_CLASSES];
    range_list foreign;   // inside a segment, but someone else took it with sbrk()
    range_list trimmable; // the pages that malloc_trim() would give back

    // The first place at which a tolerant walk found that the heap contradicts itself; "" if there was none.
    char tear[96];
};

struct walk_options {
    bool keep_blocks; // which takes 9 to 16 bytes for each; without, a walk takes a bit for every 32 bytes at
                      // most
    bool tolerant;    // go on after a contradiction, at the next valid chunk header
};

// The module that would hold glibc's malloc.
struct module *heap_module(const struct modules *modules);

// Looks for the main arena in `data`, and walks. ERROR_AGAIN means that the heap contradicts itself: it
// changed under us, or it is corrupt. The message is a clause that says where. Deinit whatever it returns.
bool heap_walk(struct heap *heap, struct space *space, struct range data, struct walk_options options,
               struct error *err);
// Walks again, and visits each block that is in use, by rising address. The visitor may use space_stream().
// False if it was cancelled.
typedef void block_visitor(void *context, struct range block);
bool heap_each_block(struct heap *heap, struct space *space, block_visitor *visit, void *context);
// Whether any arena's bins or top differ from what the walk began with.
bool heap_has_changed(const struct heap *heap, const struct space *space);
void heap_deinit(struct heap *heap);

const struct segment *heap_segment_at(const struct heap *heap, uint64_t address);

size_t size_class_of(uint64_t chunk_bytes);
// The largest chunk of a class.
uint64_t size_class_limit(size_t index);
