// gperftools 2.8 to 2.18. The heap is cut into spans of pages, which a radix tree finds by address. A span is
// free, one large block, or blocks of one size class. A free block of a class is in a linked list: its
// span's, a batch in the class's transfer cache, or a thread's.
#pragma once

#include "allocators/heap.h"

#define TC_CLASSES_MAX 128
#define TC_SMALL_MAX (256 * KIB) // the size of the last class
#define TC_ADDRESS_BITS 48
#define TC_BATCHES_MAX 64
#define TC_CLASS_CACHE_BYTES (512 * KIB) // a table from page to class, right before the tree's root

// `SizeMap`, from the word in which its table of sizes starts.
struct tc_size_map {
    uint32_t last_batch, sizes[TC_CLASSES_MAX], padding;
    uint64_t pages[TC_CLASSES_MAX]; // of each class's spans
};

enum span_location {
    SPAN_IN_USE,
    SPAN_FREE,
    SPAN_RETURNED, // to the kernel
};

struct tc_span {
    uint64_t first_page, pages, next, previous, free_list;
    uint32_t taken : 16, size_class : 8, location : 2; // `taken` blocks are not in `free_list`
};

// `CentralFreeList`. There is an array of them, by class.
struct tc_central {
    uint64_t lock, size_class;
    struct tc_span full, partial; // the heads of two rings
    uint64_t spans, free_blocks;
    struct {
        uint64_t head, tail;
    } batches[TC_BATCHES_MAX];
    uint32_t batch_count, padding[15];
};

// A `ThreadCache` starts with one for each class.
struct tc_thread_list {
    uint64_t head;
    uint32_t length, limits[3], block_bytes;
};

// `PageHeap::Stats`.
struct tc_stats {
    uint64_t system_bytes, free_bytes, returned_bytes, others[8];
};

// `PageHeapAllocator`, which hands out metadata of one type.
struct tc_pool {
    uint64_t next, bytes_left, free_list;
    uint32_t in_use;
};

_Static_assert(sizeof(struct tc_span) == 48 && sizeof(struct tc_central) == 1216 &&
                   sizeof(struct tc_thread_list) == 32,
               "gperftools' sizes");

// What we keep of a span.
struct span {
    struct range range;
    uint64_t address, free_list;
    uint64_t marks; // the index of its first word in the heap's `marks`
    uint16_t taken;
    uint8_t size_class, location;
};

struct tc_heap {
    uint64_t size_map, central, root, stats_address; // the variables' addresses
    struct tc_size_map classes;
    unsigned class_count, page_bits, leaf_bits, root_bits;
    struct tc_stats stats;
    VEC(struct span) spans; // by address
    struct error fault;     // the first contradiction in the spans
    uint64_t *marks;        // after a walk: a bit for each free block of a class
};

// For a span that has a class.
static inline uint32_t span_capacity(const struct tc_heap *heap, const struct span *span)
{
    return (uint32_t)range_bytes(span->range) / heap->classes.sizes[span->size_class];
}

// Fills in `size_map`, the classes and the shape of the tree. False if the module has no such table.
bool tc_find_size_map(struct tc_heap *heap, struct space *space, const struct module *module);
// Fills in the same, and the other variables.
bool tc_find_variables(struct tc_heap *heap, struct space *space, struct module *module, struct error *err);
// Adds the descriptors of spans to the metadata. They keep the addresses of blocks that they no longer hold.
void tc_list_descriptors(struct heap *common, struct space *space);
// Adds the tables of the heap profiler to the metadata. False if it was cancelled.
bool tc_list_profiler_tables(struct heap *common, struct space *space);
// Fills in `marks`.
bool tc_mark_free(struct heap *common, struct space *space, bool tolerant, struct error *err);

// For `struct heap_reader`.
bool tc_locate(struct heap *common, struct space *space, struct error *err);
extern const struct heap_reader tcmalloc_reader;
