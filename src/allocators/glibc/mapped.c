// Finding the chunks that have a mapping of their own. malloc keeps only their total, and the kernel merges
// their mappings with the neighbours, so any resident anonymous page may start one.
#include "allocators/glibc/layout.h"

#include <string.h>

#define PAGES_A_STEP 4096
#define ALIGNMENT_MAX (4 * MIB)
#define SURPLUS_MAX 64

struct search {
    struct glibc_heap *heap;
    struct space *space;
    VEC(struct segment) found;
    VEC(struct segment) surplus; // these look right, but would have exceeded malloc's total
    uint64_t from;               // all below it is dealt with
    uint64_t found_bytes, pages, misses_max;
};

// memalign() leaves the first header, which mremap() does not renew, and writes another before its block,
// with zeros between them. After a move that block is aligned to no more than a page.
static uint64_t aligned_chunk(struct space *space, uint64_t start, uint64_t size, uint64_t tail)
{
    for (uint64_t lead = 2 * CHUNK_MIN; lead < MIN(size, ALIGNMENT_MAX);
         lead += MIN(lead, space->page_bytes)) {
        uint64_t chunk = start + lead - CHUNK_HEADER;
        const uint64_t *header = space_stream(space, chunk);
        if (header[0] == chunk - start && (header[1] & CHUNK_FLAGS) == IS_MAPPED &&
            (header[0] + header[1] - IS_MAPPED + tail) % space->page_bytes == 0)
            return chunk;
        if (header[0] || header[1])
            break;
    }
    return start;
}

static bool is_anonymous(const struct space *space, uint64_t address)
{
    const struct mapping *mapping = maps_find(&space->smaps.maps, address);
    return mapping && !mapping->inode && !agent_mappings_at(&space->agent_mappings, address);
}

// Gives the address to go on from.
static uint64_t try_page(struct search *search, uint64_t page)
{
    struct glibc_heap *heap = search->heap;
    const uint64_t *header = space_stream(search->space, page);
    uint64_t tail = mapped_tail_bytes(heap), size = header[1] + tail;
    if (header[0] || size % search->space->page_bytes != IS_MAPPED || size < search->space->page_bytes)
        return page + search->space->page_bytes;
    uint64_t chunk = aligned_chunk(search->space, page, size, tail);
    uint64_t end = chunk + (space_word(search->space, chunk + WORD) & ~CHUNK_FLAGS) + tail;
    if (end <= chunk + CHUNK_HEADER || end > ADDRESS_LIMIT || end - page > heap->mapped_bytes ||
        !is_anonymous(search->space, end - 1))
        return page + search->space->page_bytes;
    struct segment segment = {.range = {page, end}, .first = chunk, .kind = SEGMENT_MAPPED};
    if (end - page > heap->mapped_bytes - search->found_bytes) {
        if (search->surplus.count < SURPLUS_MAX)
            vec_push(&search->surplus, segment);
        return page + search->space->page_bytes;
    }
    vec_push(&search->found, segment);
    search->found_bytes += end - page;
    return end;
}

// If `address` is in an arena or in another allocator's heap, the page after that; else `address`.
static uint64_t past_arenas(const struct search *search, uint64_t address)
{
    const struct segment *segment = glibc_segment_at(search->heap, address);
    const struct range *taken =
        segment ? &segment->range : range_find(&search->heap->common->elsewhere, address);
    return taken ? round_up(taken->end, search->space->page_bytes) : address;
}

static bool search_mapping(struct search *search, const struct mapping *mapping)
{
    scoped_vec page_runs runs = {0};
    uint64_t start = MAX(search->from, past_arenas(search, mapping->start));
    if (start < mapping->end)
        memory_runs(search->space->memory, (struct range){start, mapping->end}, &runs);
    uint64_t misses = 0;
    vec_each (run, &runs) {
        search->from = MAX(search->from, run->start);
        while (search->from < run->end && search->found_bytes < search->heap->mapped_bytes &&
               misses < search->misses_max) {
            if (++search->pages % PAGES_A_STEP == 0 &&
                !scan_step("finding large blocks", search->found_bytes, search->heap->mapped_bytes))
                return false;
            size_t found = search->found.count;
            uint64_t past = past_arenas(search, search->from);
            search->from = past > search->from ? past : try_page(search, search->from);
            misses = search->found.count > found ? 0 : misses + 1;
        }
    }
    return true;
}

// The only segment found that `surplus` could replace to make up malloc's total; else NULL.
static struct segment *find_impostor(struct search *search, struct range surplus)
{
    uint64_t unfound_bytes = search->heap->mapped_bytes - search->found_bytes;
    struct segment *impostor = NULL;
    vec_each (found, &search->found) {
        bool fits = found->range.end - found->range.start + unfound_bytes == surplus.end - surplus.start;
        if ((fits && impostor) || (found->range.start < surplus.end && surplus.start < found->range.end))
            return NULL;
        impostor = fits ? found : impostor;
    }
    return impostor;
}

// Other data can look like a header, as ZGC's does, and crowd out a real chunk.
static void replace_impostor(struct search *search)
{
    if (search->found.count != search->heap->mapped_blocks)
        return;
    vec_each (surplus, &search->surplus) {
        struct segment *impostor = find_impostor(search, surplus->range);
        if (impostor) {
            *impostor = *surplus;
            search->found_bytes = search->heap->mapped_bytes;
            return;
        }
    }
}

bool glibc_find_mapped(struct glibc_heap *heap, struct space *space, uint64_t misses_max)
{
    struct search search = {.heap = heap, .space = space, .misses_max = misses_max};
    bool ok = true;
    vec_each (mapping, &space->smaps.maps.list)
        if (ok && search.found_bytes < heap->mapped_bytes && !mapping->inode &&
            strcmp(mapping->path, "[heap]") != 0 &&
            !mapping_usage_is_empty(smaps_usage(&space->smaps, mapping)))
            ok = search_mapping(&search, mapping);
    if (search.found_bytes < heap->mapped_bytes)
        replace_impostor(&search);
    // glibc 2.43 adds the tail to its total at every mremap(), and never takes it off. Its count is right.
    if (mapped_tail_bytes(heap) && search.found.count == heap->mapped_blocks)
        heap->mapped_bytes = search.found_bytes;
    heap->mapped_blocks = search.found.count;
    heap->common->unfound_bytes = heap->mapped_bytes - search.found_bytes;
    vec_each (segment, &search.found)
        vec_push(&heap->segments, *segment);
    vec_sort(&heap->segments, range_compare);
    vec_deinit(&search.found);
    vec_deinit(&search.surplus);
    return ok;
}
