// Walking the chunks. Every step goes forward and stays inside its segment, so a walk ends on any memory.
#include "heap/glibc.h"

struct walk {
    struct heap *heap;
    struct space *space;
    uint64_t done_bytes, total_bytes, chunks;
    struct error *err;
};

static bool is_sound(uint64_t head, uint64_t room)
{
    uint64_t size = head & ~CHUNK_FLAGS;
    return !(head & IS_MAPPED) && size >= CHUNK_MIN && size % CHUNK_ALIGN == 0 && size <= room;
}

// Two empty chunks mark where malloc found that someone else had moved the break.
static bool is_fence(struct space *space, uint64_t at)
{
    return (space_word(space, at + WORD) & ~PREVIOUS_IN_USE) == CHUNK_HEADER &&
           space_word(space, at + CHUNK_HEADER + WORD) == (CHUNK_HEADER | PREVIOUS_IN_USE);
}

static bool chain_holds(struct space *space, uint64_t at, uint64_t last, uint64_t *budget)
{
    while (at < last && *budget) {
        uint64_t head = space_word(space, at + WORD);
        if (!is_sound(head, last - at))
            return is_fence(space, at);
        at += head & ~CHUNK_FLAGS;
        --*budget;
    }
    return at == last;
}

// Nothing records how much the other took. Ours goes on at the first fresh header whose chain holds.
static uint64_t step_over_foreign(struct walk *walk, uint64_t at, uint64_t last)
{
    while (at < last && (space_word(walk->space, at + WORD) & ~PREVIOUS_IN_USE) == CHUNK_HEADER)
        at += CHUNK_HEADER;
    uint64_t start = at, budget = last - at;
    for (; at < last; at += CHUNK_ALIGN) {
        const uint64_t *header = space_stream(walk->space, at);
        if (!header[0] && (header[1] & CHUNK_FLAGS) == PREVIOUS_IN_USE &&
            chain_holds(walk->space, at, last, &budget))
            break;
    }
    vec_push(&walk->heap->foreign, (struct extent){start, at});
    return at;
}

static bool walk_segment(struct walk *walk, const struct segment *segment)
{
    struct heap *heap = walk->heap;
    for (uint64_t at = segment->first; at < segment->last;) {
        uint64_t head = space_stream(walk->space, at)[1], size = head & ~CHUNK_FLAGS;
        if (segment->kind == SEGMENT_FULL && size <= CHUNK_MIN && at + size == segment->last)
            break; // the stump of an old top
        if (!is_sound(head, segment->last - at)) {
            if (segment->arena || !is_fence(walk->space, at))
                return error_again(walk->err, "the chunk at %#lx has an impossible size", at);
            at = step_over_foreign(walk, at, segment->last);
            continue;
        }
        const uint64_t *next = space_stream(walk->space, at + size);
        if (next[1] & PREVIOUS_IN_USE)
            blocks_add(&heap->blocks, at + CHUNK_HEADER, size - WORD);
        else if (next[0] == size)
            glibc_count_free(heap, &heap->arenas.items[segment->arena], size);
        else
            return error_again(walk->err, "the chunks at %#lx and after it disagree about its size", at);
        at += size;
        if (++walk->chunks >= BLOCKS_MAX)
            return error_set(walk->err, "it has more than 2 billion chunks");
        if (walk->chunks % BLOCKS_A_STEP == 0 &&
            !heap_step("walking the heap", walk->done_bytes + at - segment->first, walk->total_bytes))
            return error_set(walk->err, "cancelled");
    }
    walk->done_bytes += extent_bytes(segment->extent);
    return true;
}

static bool walk_segments(struct heap *heap, struct space *space, struct error *err)
{
    struct walk walk = {.heap = heap, .space = space, .chunks = heap->mapped_blocks, .err = err};
    vec_each (arena, &heap->arenas)
        walk.total_bytes += arena->system_bytes;
    vec_each (segment, &heap->segments) {
        if (segment > heap->segments.items && segment[-1].extent.end > segment->extent.start)
            return error_again(err, "two parts of it overlap at %#lx", segment->extent.start);
        uint64_t block = segment->first + CHUNK_HEADER;
        if (segment->kind == SEGMENT_MAPPED)
            blocks_add(&heap->blocks, block, segment->extent.end - block);
        else if (!walk_segment(&walk, segment))
            return false;
    }
    return true;
}

bool heap_walk(struct heap *heap, struct space *space, struct extent data, struct error *err)
{
    *heap = (struct heap){0};
    if (!glibc_find_arenas(heap, space, data, err))
        return false;
    if (!glibc_find_mapped(heap, space))
        return error_set(err, "cancelled");
    if (!walk_segments(heap, space, err))
        return false;
    blocks_index(&heap->blocks);
    scoped_free uint8_t *uses = xcalloc(blocks_count(&heap->blocks) + 1UL, 1);
    if (!glibc_find_cached(heap, space, uses, err))
        return false;
    glibc_tally(heap, uses);
    return true;
}
