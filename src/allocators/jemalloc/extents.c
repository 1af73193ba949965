// The descriptors of extents: extent_t in 5.2, and edata_t in 5.3.
#include "allocators/jemalloc/layout.h"

#define SLAB_BIT (1U << 12)
#define HUGE_PAGE_BIT (1U << 14) // in 5.3: the extent is from the experimental allocator that opt.hpa selects
#define SLAB_BLOCKS_MAX(page_bytes) ((page_bytes) / WORD)
#define DECISIVE_LEAD 16 // in extents that only one version explains
#define EXTENTS_A_STEP 4096

enum extent_state {
    STATE_ACTIVE,
    STATE_DIRTY,
    STATE_MUZZY,
    STATE_RETAINED,
};

struct descriptor {
    uint64_t bits, address;
    uint64_t size; // its low bits are a serial number
    uint64_t links[5];
    uint64_t bitmap[SLAB_BLOCKS_MAX(64 * KIB) / 64]; // with large pages, summaries of it follow
};

// In `bits`, the state is followed by 8 bits of size class and enough to count the free blocks.
static const struct {
    unsigned shift, width;
} state_fields[] = {[JEMALLOC_5_2] = {16, 2}, [JEMALLOC_5_3] = {17, 3}};

static bool read_descriptor(const struct jemalloc_heap *heap, struct space *space, struct range pages,
                            uint64_t address, struct descriptor *descriptor)
{
    if (!range_find(&heap->bases, address))
        return false;
    space_read(space, address, descriptor,
               offsetof(struct descriptor, bitmap) + SLAB_BLOCKS_MAX(heap->page_bytes) / 8);
    return round_down(descriptor->address, heap->page_bytes) == pages.start &&
           round_down(descriptor->size, heap->page_bytes) == range_bytes(pages);
}

static bool decode_slab(const struct jemalloc_heap *heap, const struct descriptor *descriptor, unsigned free,
                        struct extent *extent)
{
    uint64_t size = range_bytes(extent->range), block_bytes = heap->class_bytes[extent->class];
    uint64_t blocks = size / block_bytes;
    if (extent->class >= heap->small_classes || extent->offset || !blocks ||
        blocks > SLAB_BLOCKS_MAX(heap->page_bytes))
        return false;
    extent->kind = EXTENT_SLAB;
    extent->blocks = (uint16_t)blocks;
    for (size_t i = 0; i * 64 < blocks; i++)
        extent->free += (uint16_t)__builtin_popcountl(descriptor->bitmap[i]);
    return extent->free == free && !(blocks % 64 && descriptor->bitmap[blocks / 64] >> blocks % 64);
}

// A small block that the profiler has sampled has an extent to itself too.
static bool decode_large(const struct jemalloc_heap *heap, struct extent *extent)
{
    uint64_t size = range_bytes(extent->range), limit = heap->class_bytes[extent->class];
    extent->kind = EXTENT_LARGE;
    extent->blocks = 1;
    if (extent->offset % WORD)
        return false;
    if (extent->class < heap->small_classes)
        return extent->offset + limit <= size;
    return size > heap->class_bytes[extent->class - 1] && size <= limit + heap->page_bytes;
}

// `extent` is complete, but for its bitmap, if the descriptor agrees with itself.
static bool decode(const struct jemalloc_heap *heap, enum jemalloc_version version, struct range pages,
                   const struct descriptor *descriptor, struct extent *extent)
{
    uint64_t fields = descriptor->bits >> state_fields[version].shift;
    unsigned state = fields & ((1U << state_fields[version].width) - 1);
    fields >>= state_fields[version].width;
    *extent = (struct extent){.range = pages,
                              .offset = descriptor->address % heap->page_bytes,
                              .arena = descriptor->bits % JEMALLOC_ARENAS_MAX,
                              .class = (uint8_t)fields,
                              .kind = state == STATE_RETAINED || state == STATE_ACTIVE ? EXTENT_RETAINED
                                                                                       : EXTENT_DIRTY};
    // An active extent with no class is being purged, or is the reserve for extents with guard pages.
    if (state != STATE_ACTIVE || extent->class >= heap->classes)
        return state != STATE_ACTIVE || extent->class == heap->classes;
    unsigned free = (unsigned)(fields >> 8 & (2 * SLAB_BLOCKS_MAX(heap->page_bytes) - 1));
    return descriptor->bits & SLAB_BIT ? decode_slab(heap, descriptor, free, extent)
                                       : decode_large(heap, extent);
}

struct reading {
    struct jemalloc_heap *heap;
    struct space *space;
    int64_t explained[2]; // by version: extents that hold blocks
    uint64_t seen;
    uint64_t undecoded; // descriptors that have their extent's address and size, but make no sense otherwise
    bool has_huge_pages, cancelled;
};

static bool vote_for_version(void *context, struct range pages, uint64_t address)
{
    struct reading *reading = context;
    struct descriptor descriptor;
    if (!read_descriptor(reading->heap, reading->space, pages, address, &descriptor))
        return true;
    for (enum jemalloc_version version = JEMALLOC_5_2; version <= JEMALLOC_5_3; version++) {
        struct extent extent;
        reading->explained[version] +=
            decode(reading->heap, version, pages, &descriptor, &extent) &&
            (extent.kind == EXTENT_SLAB ||
             (extent.kind == EXTENT_LARGE && extent.class >= reading->heap->small_classes));
    }
    return labs(reading->explained[JEMALLOC_5_2] - reading->explained[JEMALLOC_5_3]) < DECISIVE_LEAD;
}

static bool try_extent(struct reading *reading, struct range pages, uint64_t address, bool is_last_try)
{
    struct jemalloc_heap *heap = reading->heap;
    struct descriptor descriptor;
    struct extent extent;
    if (!read_descriptor(heap, reading->space, pages, address, &descriptor))
        return false;
    if (!decode(heap, heap->version, pages, &descriptor, &extent)) {
        reading->undecoded += is_last_try;
        return false;
    }
    extent.bitmap = (uint32_t)heap->bitmaps.count;
    for (size_t i = 0; i * 64 < extent.blocks; i++)
        vec_push(&heap->bitmaps, extent.kind == EXTENT_SLAB ? descriptor.bitmap[i] : 0);
    vec_push(&heap->extents, extent);
    reading->has_huge_pages |= heap->version == JEMALLOC_5_3 && descriptor.bits & HUGE_PAGE_BIT;
    return true;
}

// In a running process, the copy of a descriptor in our cache can be older than the entry that led to it.
static bool add_extent(void *context, struct range pages, uint64_t address)
{
    struct reading *reading = context;
    bool sound = try_extent(reading, pages, address, false);
    if (!sound && address) {
        space_forget(reading->space, address, sizeof(struct descriptor));
        sound = try_extent(reading, pages, address, true);
    }
    if (!sound)
        (void)jemalloc_contradict(reading->heap, "the extent at %#lx disagrees with its descriptor",
                                  pages.start);
    reading->cancelled =
        ++reading->seen % EXTENTS_A_STEP == 0 && !scan_step("walking the heap", reading->seen, 0);
    return !reading->cancelled;
}

// The padding is a page, unless cache_oblivious is off. The extents show which: only padding allows an
// offset or more than the class, and without it every extent before 5.3.1 is exactly its class.
static uint64_t find_large_padding(const struct jemalloc_heap *heap)
{
    bool all_exact = true;
    vec_each (extent, &heap->extents) {
        if (extent->kind != EXTENT_LARGE || extent->class < heap->small_classes)
            continue;
        uint64_t size = range_bytes(extent->range), limit = heap->class_bytes[extent->class];
        if (extent->offset || size > limit)
            return heap->page_bytes;
        if (size - heap->page_bytes <= heap->class_bytes[extent->class - 1])
            return 0;
        all_exact &= size == limit;
    }
    return all_exact ? 0 : heap->page_bytes;
}

bool jemalloc_read_extents(struct jemalloc_heap *heap, struct space *space, struct error *err)
{
    struct reading reading = {.heap = heap, .space = space};
    if (!jemalloc_each_descriptor(heap, space, vote_for_version, &reading))
        return error_cancelled(err);
    heap->version =
        reading.explained[JEMALLOC_5_2] > reading.explained[JEMALLOC_5_3] ? JEMALLOC_5_2 : JEMALLOC_5_3;
    if (!jemalloc_each_descriptor(heap, space, add_extent, &reading) || reading.cancelled)
        return error_cancelled(err);
    if (reading.seen && reading.undecoded >= heap->extents.count)
        return error_set(err, "this jemalloc has an unknown layout: its extents are not those of 5.2 or 5.3");
    if (reading.has_huge_pages)
        return error_set(err, "this jemalloc has an unknown layout: it runs with hpa:true");
    heap->large_padding = find_large_padding(heap);
    return true;
}
