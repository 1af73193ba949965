// Listing the spans, from the page map.
#include "allocators/search.h"
#include "allocators/tcmalloc/layout.h"

#define POOL_STEP_BYTES (128 * KIB)
#define SPARE_SPANS 2 // the allocator takes these descriptors at its start, and never uses them

struct leaf {
    uint64_t index, address;
};

struct listing {
    struct heap *common;
    struct tc_heap *heap;
    struct space *space;
    VEC(struct leaf) leaves;
    const struct leaf *leaf; // the one that is being read
    uint64_t next_page;      // after the last span
    uint64_t bytes;
};

static void note_leaves(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct listing *listing = context;
    for (size_t i = 0; i < count; i++)
        if (words[i])
            vec_push(&listing->leaves, (struct leaf){(address - listing->heap->root) / WORD + i, words[i]});
}

static uint64_t entry_for(const struct listing *listing, uint64_t page)
{
    unsigned bits = listing->heap->leaf_bits;
    uint64_t leaf = space_word(listing->space, listing->heap->root + (page >> bits) * WORD);
    return space_word(listing->space, leaf + (page & ((1ULL << bits) - 1)) * WORD);
}

static bool is_sound(const struct listing *listing, const struct tc_span *span, uint64_t address,
                     uint64_t page)
{
    const struct tc_heap *heap = listing->heap;
    uint64_t end_page = ADDRESS_LIMIT >> heap->page_bits;
    if (span->first_page != page || !page || page >= end_page || !span->pages ||
        span->pages > end_page - page || span->location > SPAN_RETURNED)
        return false;
    if (span->size_class && (span->location != SPAN_IN_USE || span->size_class >= heap->class_count ||
                             span->pages != heap->classes.pages[span->size_class]))
        return false;
    return span->pages == 1 || entry_for(listing, page + span->pages - 1) == address;
}

static void add_span(struct listing *listing, uint64_t address, uint64_t page)
{
    struct tc_heap *heap = listing->heap;
    struct tc_span span;
    space_read(listing->space, address, &span, sizeof span);
    if (address % WORD || !is_sound(listing, &span, address, page)) {
        if (heap->fault.kind == ERROR_NONE)
            error_again(&heap->fault, "the page map has no sound span for %#lx", page << heap->page_bits);
        return;
    }
    listing->next_page = page + span.pages;
    struct range range = {page << heap->page_bits, listing->next_page << heap->page_bits};
    vec_push(&heap->spans, (struct span){.range = range,
                                         .address = address,
                                         .free_list = span.free_list,
                                         .taken = span.taken,
                                         .size_class = span.size_class,
                                         .location = span.location});
    heap_add_area(listing->common, range, false);
    listing->bytes += range_bytes(range);
}

// Only the entries for a span's first and last page are sure to be up to date.
static void note_spans(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct listing *listing = context;
    const struct leaf *leaf = listing->leaf;
    uint64_t page = (leaf->index << listing->heap->leaf_bits) + (address - leaf->address) / WORD;
    for (size_t i = 0; i < count; i++)
        if (words[i] && page + i >= listing->next_page)
            add_span(listing, words[i], page + i);
}

// The whole pages get a range of their own, by which `rss` tells them from other memory.
static void add_metadata(struct heap *common, const struct space *space, struct range range)
{
    struct range pages = {round_up(range.start, space->page_bytes), round_down(range.end, space->page_bytes)};
    vec_push(&common->metadata, range);
    if (pages.start < pages.end && range_bytes(pages) < range_bytes(range))
        vec_push(&common->metadata, pages);
}

static bool list_spans(struct listing *listing)
{
    const struct tc_heap *heap = listing->heap;
    if (!space_scan(listing->space, (struct range){heap->root, heap->root + (WORD << heap->root_bits)},
                    note_leaves, listing))
        return false;
    vec_each (leaf, &listing->leaves) {
        struct range entries = {leaf->address, leaf->address + (WORD << heap->leaf_bits)};
        if (leaf->address % WORD || leaf->address >= ADDRESS_LIMIT)
            continue;
        listing->leaf = leaf;
        add_metadata(listing->common, listing->space, entries);
        if (!scan_step("finding the heap", (uint64_t)(leaf - listing->leaves.items), listing->leaves.count) ||
            !space_scan(listing->space, entries, note_spans, listing))
            return false;
    }
    return true;
}

bool tc_locate(struct heap *common, struct space *space, struct error *err)
{
    struct tc_heap *heap = common->state = xcalloc(1, sizeof *heap);
    if (!tc_find_variables(heap, space, common->module, err))
        return false;
    // A transfer cache keeps the addresses of batches that it has handed out.
    vec_push(&common->metadata,
             (struct range){heap->central, heap->central + heap->class_count * sizeof(struct tc_central)});
    vec_push(&common->metadata,
             (struct range){heap->root - TC_CLASS_CACHE_BYTES, heap->stats_address + sizeof heap->stats});
    struct listing listing = {.common = common, .heap = heap, .space = space};
    bool ok = list_spans(&listing);
    vec_deinit(&listing.leaves);
    if (heap->fault.kind == ERROR_NONE && listing.bytes != heap->stats.system_bytes)
        error_again(&heap->fault, "the spans have %lu bytes, of %lu", listing.bytes,
                    heap->stats.system_bytes);
    return ok || error_cancelled(err);
}

struct pool_search {
    struct space *space;
    uint64_t in_use, free_list;
};

static void look_for_pool(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct pool_search *search = context;
    for (size_t i = 0; i < count && !search->free_list; i++) {
        struct tc_pool pool;
        if ((uint32_t)words[i] != search->in_use)
            continue;
        space_read(search->space, address + i * WORD - offsetof(struct tc_pool, in_use), &pool, sizeof pool);
        uint64_t taken = POOL_STEP_BYTES - pool.bytes_left;
        if (taken && taken <= POOL_STEP_BYTES && taken % sizeof(struct tc_span) == 0 &&
            maps_find(&search->space->smaps.maps, pool.next - taken))
            search->free_list = pool.free_list;
    }
}

void tc_list_descriptors(struct heap *common, struct space *space)
{
    const struct tc_heap *heap = common->state;
    scoped_vec range_list descriptors = {0};
    vec_each (span, &heap->spans)
        ranges_append(&descriptors, (struct range){span->address, span->address + sizeof(struct tc_span)});
    struct pool_search search = {.space = space, .in_use = heap->spans.count + SPARE_SPANS};
    search_variables(space, common->module, look_for_pool, &search);
    // A list that loops comes back to `mark`, which moves on at each power of two.
    for (uint64_t at = search.free_list, count = 1, mark = 0;
         at && at != mark && at % WORD == 0 && at < ADDRESS_LIMIT && !heap_area_at(common, at);
         at = space_word(space, at), count++) {
        mark = count & (count - 1) ? mark : at;
        ranges_append(&descriptors, (struct range){at, at + sizeof(struct tc_span)});
    }
    vec_sort(&descriptors, range_compare);
    vec_each (descriptor, &descriptors)
        ranges_append(&common->metadata, *descriptor);
}
