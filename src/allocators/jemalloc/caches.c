// Thread caches. A block in one is in use as far as its extent knows.
//
// A cache has a bin for each size class up to a limit, and each bin is a stack of pointers. The stacks of a
// cache lie one after another, which is how bins are told from other memory.
#include "allocators/jemalloc/layout.h"

#define BINS_MAX 96
#define BIN_BLOCKS_MAX 8191
#define EXPLICIT_CACHES_MAX 4094
#define EXPLICIT_FLUSHED 1 // in place of a pointer to a cache

struct bin_5_2 {
    int32_t low_water, count;
    uint64_t requests, stack_end;
};

// The last three are the low 16 bits of addresses in the stack, which grows down from `empty`.
struct bin_5_3 {
    uint64_t top, requests;
    uint16_t low_water, full, empty;
};

#define BIN_BYTES sizeof(struct bin_5_2)
// In 5.2, links and other fields lie between the bins of small and large blocks: this, and a byte a class.
#define LARGE_BINS_GAP 84

struct bins {
    struct range range;
    uint64_t stacks; // an address within them
    size_t count;
    struct range filled[BINS_MAX]; // the part of each stack that holds blocks
};

static bool read_bins_5_2(const struct jemalloc_heap *heap, struct space *space, struct bins *bins)
{
    for (uint64_t previous_end = 0; bins->count < BINS_MAX; bins->range.end += BIN_BYTES) {
        if (bins->count == heap->small_classes)
            bins->range.end += round_up(LARGE_BINS_GAP + heap->small_classes, WORD);
        struct bin_5_2 bin;
        space_read(space, bins->range.end, &bin, sizeof bin);
        uint64_t capacity = previous_end ? (bin.stack_end - previous_end) / WORD : BIN_BLOCKS_MAX;
        uint64_t count = bin.count == -1 ? 0 : (uint64_t)bin.count; // -1 for a moment, in an empty bin
        if (bin.stack_end < PAGE_BYTES_MIN || bin.stack_end % WORD || !capacity ||
            capacity > BIN_BLOCKS_MAX || count > capacity)
            break;
        bins->filled[bins->count++] = (struct range){bin.stack_end - count * WORD, bin.stack_end};
        bins->stacks = bin.stack_end - WORD;
        previous_end = bin.stack_end;
    }
    return bins->count >= heap->small_classes;
}

static bool read_bins_5_3(const struct jemalloc_heap *heap, struct space *space, struct bins *bins)
{
    for (uint64_t previous_end = 0; bins->count < BINS_MAX; bins->range.end += BIN_BYTES) {
        struct bin_5_3 bin;
        space_read(space, bins->range.end, &bin, sizeof bin);
        uint16_t capacity_bytes = bin.empty - bin.full, filled_bytes = (uint16_t)(bin.empty - bin.top);
        uint64_t end = bin.top + filled_bytes;
        if (bin.top < PAGE_BYTES_MIN || (bin.top | end) % WORD || filled_bytes > capacity_bytes ||
            (capacity_bytes && previous_end && end - capacity_bytes != previous_end))
            break;
        bins->filled[bins->count++] = (struct range){bin.top, end};
        if (capacity_bytes) { // else the bin is switched off
            previous_end = end;
            bins->stacks = end - WORD;
        }
    }
    return bins->count >= heap->small_classes;
}

// Finds the first bins that start in `range`.
static bool find_bins(const struct jemalloc_heap *heap, struct space *space, struct range range,
                      struct bins *bins)
{
    for (uint64_t at = range.start; at < range.end; at += WORD) {
        bins->range = (struct range){at, at};
        bins->count = bins->stacks = 0;
        if ((heap->version == JEMALLOC_5_2 ? read_bins_5_2 : read_bins_5_3)(heap, space, bins))
            return true;
    }
    return false;
}

// Moves the block that holds `address` from those in use to the cached ones. False if there is none in use.
static bool mark_cached(struct jemalloc_heap *heap, uint64_t address)
{
    struct extent *extent = (struct extent *)range_find(&heap->extents, address);
    if (!extent || !extent->blocks)
        return false;
    uint64_t index = (address - extent->range.start - extent->offset) / extent_block_bytes(heap, extent);
    if (index >= extent->blocks)
        return false;
    uint64_t *word = &heap->bitmaps.items[extent->bitmap + index / 64], bit = 1ULL << index % 64;
    if (*word & bit)
        return false;
    *word |= bit;
    extent->cached++;
    return true;
}

static bool is_of_class(const struct jemalloc_heap *heap, uint64_t block, size_t class)
{
    const struct extent *extent = range_find(&heap->extents, block);
    return extent &&
           (extent->class == class || (extent->kind == EXTENT_LARGE && class >= heap->small_classes));
}

// Gives a block that is in the bins but not in use, or 0. The block that holds the stacks is the allocator's
// own, and counts as cached.
static uint64_t mark_bins(struct jemalloc_heap *heap, struct space *space, const struct bins *bins)
{
    uint64_t stray = 0;
    for (size_t class = 0; class < bins->count; class ++) {
        // A stack that was read before its top may list, from an earlier filling, blocks that are long in
        // use.
        if (range_bytes(bins->filled[class]))
            space_forget(space, bins->filled[class].start, range_bytes(bins->filled[class]));
        for (uint64_t at = bins->filled[class].start; at < bins->filled[class].end; at += WORD) {
            uint64_t block = space_word(space, at);
            if (!is_of_class(heap, block, class) || !mark_cached(heap, block))
                stray = stray ?: block ?: at;
        }
    }
    mark_cached(heap, bins->stacks);
    return stray;
}

void jemalloc_watch(struct jemalloc_heap *heap, struct space *space, struct range range)
{
    scoped_free void *bytes = xmalloc(range_bytes(range));
    if (space_read(space, range.start, bytes, range_bytes(range)))
        vec_push(&heap->watched, (struct watched){range, map_hash(0, bytes, range_bytes(range))});
}

struct range jemalloc_read_cache(struct jemalloc_heap *heap, struct space *space, struct range where,
                                 bool in_use)
{
    struct bins bins;
    if (!find_bins(heap, space, where, &bins))
        return (struct range){0};
    uint64_t stray = mark_bins(heap, space, &bins);
    if (stray && in_use)
        (void)jemalloc_contradict(heap, "a thread's cache holds %#lx, which is no block in use", stray);
    if (in_use)
        jemalloc_watch(heap, space, bins.range);
    return bins.range;
}

struct explicit_search {
    struct jemalloc_heap *heap;
    struct space *space;
    struct map tried;
};

// The table of the caches that `tcache.create` made. An unused element is 0, or links to another.
static void try_explicit_table(const struct explicit_search *search, uint64_t table)
{
    struct range elements = {table, table + EXPLICIT_CACHES_MAX * WORD};
    for (uint64_t at = elements.start; at < elements.end; at += WORD) {
        uint64_t cache = space_word(search->space, at);
        if (cache <= EXPLICIT_FLUSHED || range_holds(elements, cache))
            continue;
        struct range where = {cache + WORD, cache + 3 * WORD};
        if (cache % WORD || !range_find(&search->heap->extents, cache) ||
            !jemalloc_read_cache(search->heap, search->space, where, true).start)
            return;
    }
}

static void seek_explicit(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    (void)address;
    struct explicit_search *search = context;
    for (size_t i = 0; i < count; i++) {
        if (words[i] % WORD || !range_find(&search->heap->bases, words[i]) ||
            map_get(&search->tried, words[i]))
            continue;
        map_put(&search->tried, words[i], search);
        try_explicit_table(search, words[i]);
    }
}

bool jemalloc_read_explicit_caches(struct jemalloc_heap *heap, struct space *space)
{
    struct explicit_search search = {.heap = heap, .space = space};
    bool ok = space_scan(space, heap->variables, seek_explicit, &search);
    map_deinit(&search.tried);
    return ok;
}
