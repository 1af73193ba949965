// What the files of the reader share. It knows jemalloc 5.2 and 5.3, and needs no symbol.
//
// jemalloc cuts its memory into extents, which are runs of pages: a slab of equal blocks, one large block, or
// free pages. A radix tree maps the first and last page of each to its descriptor. The tree and the
// descriptors lie in base blocks, which are apart from the extents.
#pragma once

#include "allocators/heap.h"
#include "base/page.h"
#include "base/text.h"

#define JEMALLOC_CLASSES_MAX 256
#define JEMALLOC_ARENAS_MAX 4096
#define BASE_ALIGN (2 * MIB)
#define NEARBY_BYTES (4 * MIB)

enum jemalloc_version {
    JEMALLOC_5_2,
    JEMALLOC_5_3,
};

enum extent_kind {
    EXTENT_SLAB,
    EXTENT_LARGE,
    EXTENT_DIRTY,    // free, and not yet purged for good: dirty or muzzy, in jemalloc's terms
    EXTENT_RETAINED, // free, and only its addresses are kept
};

struct extent {
    struct range range;
    uint32_t bitmap;       // index into `bitmaps`, where each block has a bit that is set if it is not in use
    uint16_t blocks;       // 0 in a free extent
    uint16_t free, cached; // of `blocks`
    uint16_t offset;       // of a large block; it is random
    uint16_t arena;
    uint8_t class;
    uint8_t kind;
};

// Bytes that a call of the allocator changes.
struct watched {
    struct range range;
    uint64_t hash;
};

struct jemalloc_heap {
    struct heap *common;
    enum jemalloc_version version;

    struct range variables;   // the module's .bss
    struct range class_table; // sz_index2size_tab
    uint64_t class_bytes[JEMALLOC_CLASSES_MAX];
    unsigned classes, small_classes;

    range_list bases; // by address
    uint64_t root;
    const struct radix_shape *shape;
    uint64_t page_bytes; // as it was built: at least the kernel's, and in Debian for arm64 always 64 KiB

    VEC(struct extent) extents; // by address
    VEC(uint64_t) bitmaps;
    uint64_t large_padding; // what the extent of a large block has to spare for the offset

    struct map tsds; // the addresses of the threads' structures
    VEC(struct watched) watched;
    struct error contradiction; // the first one
};

// Keeps the first contradiction, for the walk to report.
#define jemalloc_contradict(heap, ...) \
    ((heap)->contradiction.kind == ERROR_NONE && error_again(&(heap)->contradiction, __VA_ARGS__))

// The steps of a reading, in their order. Those with no `err` fail only if they are cancelled, but the first,
// which fails if the module has no jemalloc that we know.
bool jemalloc_find_classes(struct jemalloc_heap *heap, struct space *space, const struct module *module);
bool jemalloc_find_bases(struct jemalloc_heap *heap, struct space *space);
bool jemalloc_find_tree(struct jemalloc_heap *heap, struct space *space, struct error *err);
bool jemalloc_read_extents(struct jemalloc_heap *heap, struct space *space, struct error *err);
bool jemalloc_read_threads(struct jemalloc_heap *heap, struct space *space, struct error *err);
bool jemalloc_read_explicit_caches(struct jemalloc_heap *heap, struct space *space);

// Sets `page_bytes`, and what follows from it.
void jemalloc_set_page(struct jemalloc_heap *heap, uint64_t page_bytes);
// Whether the base blocks have handed out too little to hold a node of the tree.
bool jemalloc_bases_are_fresh(const struct jemalloc_heap *heap, struct space *space);
// Marks the blocks in the first cache whose bins start in `where`. Gives the bins, or an empty range. A cache
// that is not `in_use` may have been left half changed.
struct range jemalloc_read_cache(struct jemalloc_heap *heap, struct space *space, struct range where,
                                 bool in_use);
void jemalloc_watch(struct jemalloc_heap *heap, struct space *space, struct range range);
// The two parts of `list_stale` in struct heap_reader.
void jemalloc_list_breaks(const struct jemalloc_heap *heap, struct space *space, const struct blocks *blocks,
                          range_list *stale);
void jemalloc_list_lock_owners(const struct jemalloc_heap *heap, struct space *space,
                               const struct blocks *blocks, range_list *stale);

// Visits, by rising address, the pages from the first to the last one that the tree maps to each descriptor,
// until the visitor returns false. A damaged node comes as descriptor 0. False if it was cancelled.
typedef bool descriptor_visitor(void *context, struct range pages, uint64_t descriptor);
bool jemalloc_each_descriptor(const struct jemalloc_heap *heap, struct space *space,
                              descriptor_visitor *visit, void *context);

static inline bool jemalloc_has_own_library(const struct jemalloc_heap *heap)
{
    return text_starts(text_basename(heap->common->module->path), "libjemalloc.so");
}

// A linker keeps an archive's variables together, so jemalloc's are normally within this part of a program's.
static inline struct range jemalloc_nearby_variables(const struct jemalloc_heap *heap)
{
    uint64_t table = heap->class_table.start;
    return range_overlap(heap->variables,
                         (struct range){table - MIN(table, NEARBY_BYTES), table + NEARBY_BYTES});
}

// From 5.3.1 a large block is as long as its pages allow, which may be less than its class.
static inline uint64_t extent_block_bytes(const struct jemalloc_heap *heap, const struct extent *extent)
{
    uint64_t limit = heap->class_bytes[extent->class];
    if (extent->class < heap->small_classes)
        return limit;
    return MIN(limit, range_bytes(extent->range) - MAX(heap->large_padding, extent->offset));
}
