// Finding the memory of a main arena that could not grow with brk(), as in every libc that dlmopen() loads.
// malloc then maps each further piece and keeps only their total, so any resident anonymous page may start
// one.
#include "allocators/glibc/layout.h"

#define PAGES_A_STEP 4096

struct search {
    struct glibc_heap *heap;
    struct space *space;
    uint64_t top;
    uint64_t chunks_left; // false starts must not make the search quadratic
    uint64_t found_bytes, pages;
};

// A piece that is full ends in two or three empty chunks, at the end of a page.
static uint64_t end_of_fence(struct space *space, uint64_t at)
{
    uint64_t end = round_up(at + 1, space->page_bytes);
    bool fits = end - at == 2 * CHUNK_HEADER || end - at == 3 * CHUNK_HEADER;
    return fits && space_word(space, end - WORD) == (CHUNK_HEADER | PREVIOUS_IN_USE) ? end : 0;
}

// Follows the chunks from the segment's first to the top or a fence, and completes the segment.
static bool follow_chunks(struct search *search, struct segment *segment)
{
    for (uint64_t at = segment->first, size; search->chunks_left && at < ADDRESS_LIMIT; at += size) {
        size = space_stream(search->space, at)[1] & ~PREVIOUS_IN_USE;
        search->chunks_left--;
        if (size % CHUNK_ALIGN || !size || size >= ADDRESS_LIMIT)
            return false;
        if (at != search->top && size > CHUNK_HEADER)
            continue;
        bool current = at == search->top;
        segment->kind = current ? SEGMENT_CURRENT : SEGMENT_FULL;
        segment->last = current ? at : at + CHUNK_HEADER;
        segment->range.end = current ? at + size : end_of_fence(search->space, at);
        return segment->range.end && segment->range.end % search->space->page_bytes == 0;
    }
    return false;
}

// Returns the end of the piece that starts at `start`, or 0.
static uint64_t try_start(struct search *search, uint64_t start)
{
    struct arena *arena = search->heap->arenas.items;
    struct segment segment = {.range.start = start, .first = round_up(start, CHUNK_ALIGN)};
    const uint64_t *header = space_stream(search->space, segment.first);
    if (header[0] || (header[1] & CHUNK_FLAGS) != PREVIOUS_IN_USE || !follow_chunks(search, &segment) ||
        range_bytes(segment.range) > arena->system_bytes - search->found_bytes)
        return 0;
    if (segment.kind == SEGMENT_CURRENT)
        arena->top_bytes = segment.range.end - search->top;
    search->found_bytes += range_bytes(segment.range);
    vec_push(&search->heap->segments, segment);
    return segment.range.end;
}

// Pages inside `first`, or inside another libc's heap, may look like a start too.
static bool is_taken(const struct search *search, struct range first, uint64_t page)
{
    const struct heap *other = search->heap->common->first_copy;
    return range_holds(first, page) || (other && heap_area_at(other, page));
}

uint64_t glibc_find_scattered(struct glibc_heap *heap, struct space *space, uint64_t top,
                              uint64_t first_start)
{
    uint64_t wanted = heap->arenas.items->system_bytes, page = 0;
    struct search search = {
        .heap = heap, .space = space, .top = top, .chunks_left = MIN(wanted, 64 * GIB) / CHUNK_ALIGN + MIB};
    struct range first = {first_start, first_start < ADDRESS_LIMIT ? try_start(&search, first_start) : 0};
    vec_each (mapping, &space->smaps.maps.list) {
        scoped_vec page_runs runs = {0};
        if (first.end && search.found_bytes < wanted && !mapping->inode && mapping->writable)
            memory_runs(space->memory, (struct range){mapping->start, mapping->end}, &runs);
        vec_each (run, &runs) {
            for (page = MAX(page, run->start); page < run->end && search.found_bytes < wanted;) {
                if (++search.pages % PAGES_A_STEP == 0 &&
                    !scan_step("finding the main arena's memory", search.found_bytes, wanted))
                    return 0;
                page = (is_taken(&search, first, page) ? 0 : try_start(&search, page))
                           ?: page + space->page_bytes;
            }
        }
    }
    return heap->arenas.items->top_bytes ? search.found_bytes : 0;
}
