// One allocator's heap, as a walk from outside finds it, and the reader that each allocator provides for
// that.
#pragma once

#include "base/checked.h"
#include "graph/blocks.h"
#include "memory/space.h"

// A row of `heap`. Sizes include the allocator's headers.
struct arena_stats {
    char name[24];
    uint64_t size_bytes;                                  // what it has from the kernel
    uint64_t free_bytes;                                  // of that
    int64_t cached_bytes;                                 // of the rest: freed into a thread's cache
    int64_t top_bytes;                                    // of the free bytes: after the last block
    int64_t largest_free_bytes, used_blocks, free_blocks; // any signed figure may be UNKNOWN
};

// A row of `heap sizes`.
struct size_class {
    uint64_t limit_bytes, used_blocks, used_bytes, free_blocks, free_bytes;
};

// Addresses that the allocator has for blocks.
struct heap_area {
    struct range range;
    uint64_t reserved_end; // up to here the addresses are its own, though not in use; at least `range.end`
    bool is_one_block;
};

struct heap {
    const struct heap_reader *reader;
    struct module *module; // that holds the allocator
    void *state;           // the reader's
    // In a process with several copies of one allocator: the first copy's heap, already located. Else NULL.
    struct heap *first_copy;
    // Set between `locate` and `walk`: the areas of the process's other heaps, by address. A search can skip
    // them.
    range_list elsewhere;

    VEC(struct heap_area) areas; // by address; none if the allocator was never called
    range_list metadata;         // outside the areas; the addresses in it keep no block alive
    uint64_t header_bytes;       // before each block, and resident with it
    uint64_t free_header_bytes;  // after a block, and written if what follows is free
    uint64_t handle_offset;      // so far before a block may the allocator point while it works on it
    // Such as "glibc 2.50", if the reader was not written for the version that it found; else "".
    char unknown_version[32];

    // The rest is filled by a walk.
    VEC(struct arena_stats) arenas;
    VEC(struct size_class) classes; // by rising size
    struct blocks blocks;           // those in use, if the walk was to keep them
    range_list foreign;             // inside an area, but someone else took it with sbrk()
    range_list trimmable;           // the pages that a purge would give back
    range_list slabs;               // by address: runs of pages that stay while one block in them is in use
    uint64_t own_block;             // one that the allocator keeps for itself, with no pointer to it; or 0
    uint64_t unfound_bytes;         // in use by the allocator's own account, but in no block that was found
    // The first place at which a tolerant walk found that the heap contradicts itself; "" if there was none.
    char tear[96];
};

struct walk_options {
    bool keep_blocks; // which takes 9 to 16 bytes for each
    bool tolerant;    // go on after a contradiction
};

// What a sample of memory seems to hold, for the forecast of a stop.
struct heap_sample {
    double blocks;
    double large_blocks; // each of which takes system calls to find
    double free_links;   // that a walk has to follow one after another
};

// From `code` and `functions` of the readers.
struct malloc_code {
    range_list ranges, functions;
};

typedef void block_visitor(void *context, struct range block);

// The memory is untrusted: each function must end, whatever it holds. ERROR_AGAIN means that the heap
// contradicts itself, because it changed under us or is corrupt; its cause is a clause that says where.
struct heap_reader {
    // Finds the areas and the metadata, as far as that is quick.
    bool (*locate)(struct heap *heap, struct space *space, struct error *err);
    // After `locate`, in place of `walk`: adds the areas of large blocks that a short search finds. May be
    // NULL.
    void (*locate_large)(struct heap *heap, struct space *space);
    // After `locate`: completes the heap.
    bool (*walk)(struct heap *heap, struct space *space, struct walk_options options, struct error *err);
    // After `walk`: visits each block that is in use, by rising address. The visitor may use space_stream().
    // False if it was cancelled.
    bool (*each_block)(struct heap *heap, struct space *space, block_visitor *visit, void *context);
    // After `walk`: appends the words outside `metadata` in which the allocator keeps an address that it does
    // not use as a pointer. `blocks` are those of all the process's heaps. May be NULL.
    void (*list_stale)(const struct heap *heap, struct space *space, const struct blocks *blocks,
                       range_list *stale);
    // Whether the allocator's state differs from what `locate` saw.
    bool (*has_changed)(const struct heap *heap, const struct space *space);
    // Adds what these words seem to be.
    void (*sample)(const struct heap *heap, uint64_t address, const uint64_t *words, size_t count,
                   struct heap_sample *sample);
    // The code in which a thread may have left the heap half changed. May be empty.
    struct range (*code)(const struct heap *heap, struct space *space);
    // In place of `code`, where the heap is also half changed in what the allocator calls, or while a thread
    // waits for a lock: appends its functions. No thread is stopped with a frame in one, so they must be
    // exact.
    void (*functions)(const struct heap *heap, struct space *space, range_list *functions);
    void (*destroy)(void *state);
};

// Each starts over. Deinit the heap even on failure.
bool heap_locate(struct heap *heap, struct space *space, struct error *err);
bool heap_walk(struct heap *heap, struct space *space, struct walk_options options, struct error *err);
// It keeps `reader` and `module`, and is safe on a zero-initialised heap.
void heap_deinit(struct heap *heap);

// Whether a range of `metadata` is memory that the allocator has mapped for that, and not among the variables
// of a module or a thread.
bool heap_metadata_is_apart(const struct space *space, struct range metadata);
// The area that holds `address`, or NULL.
const struct heap_area *heap_area_at(const struct heap *heap, uint64_t address);

// Blocks of one size, such as those of a slab.
struct block_counts {
    uint64_t block_bytes;
    uint64_t used, free,
        cached; // `cached` ones were freed into a thread's cache, and are not among the others
};

// For a reader, by rising address: appends an area, or extends the last one.
void heap_add_area(struct heap *heap, struct range range, bool is_one_block);
// For a reader: the row of `heap` with this name, which is added if it is new. The pointer holds until the
// next row is added. A new row's `top_bytes` and `largest_free_bytes` are UNKNOWN.
struct arena_stats *heap_arena(struct heap *heap, const char *name);
// The size class with this limit, which is added in its place if it is new.
struct size_class *heap_class(struct heap *heap, uint64_t limit_bytes);
// For a reader: adds the blocks to their size class and to `arena`, whose `size_bytes` grows by all of them.
// Memory that is not cut into blocks counts as one free block. Sizes above 64 KiB share a class for each
// power of two.
void heap_count(struct heap *heap, struct arena_stats *arena, struct block_counts counts);
// For a reader that has counted its `arenas`: fills `blocks` from its `each_block`.
bool heap_keep_blocks(struct heap *heap, struct space *space, struct error *err);
// For a reader: notes the contradiction in `err` if the walk is `tolerant`, and gives that.
bool heap_tolerate(struct heap *heap, bool tolerant, const struct error *err);
