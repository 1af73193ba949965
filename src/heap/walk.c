// Walking the chunks. Every step goes forward and stays inside its segment, so a walk ends on any memory.
#include "heap/glibc.h"

struct walk {
    struct heap *heap;
    struct space *space;
    uint64_t done_bytes, total_bytes, chunks;
    struct error *err;
};

static void count_free(struct heap *heap, struct arena *arena, uint64_t size)
{
    arena->free_blocks++;
    arena->free_bytes += size;
    arena->largest_free_bytes = MAX(arena->largest_free_bytes, size);
    heap->classes[size_class_of(size)].free_blocks++;
    heap->classes[size_class_of(size)].free_bytes += size;
}

static void count_used(struct heap *heap, uint64_t size)
{
    heap->classes[size_class_of(size)].used_blocks++;
    heap->classes[size_class_of(size)].used_bytes += size;
}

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
            count_free(heap, &heap->arenas.items[segment->arena], size);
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

// `start` is a free chunk, which keeps its header, once its free neighbours are merged with it.
static void add_trimmable(struct heap *heap, uint64_t start, uint64_t end)
{
    struct extent pages = {round_up(start + CHUNK_FREE_HEADER, PAGE_BYTES), round_down(end, PAGE_BYTES)};
    vec_each (foreign, &heap->foreign) {
        if (foreign->start < pages.end && foreign->end > pages.start) {
            if (pages.start < round_down(foreign->start, PAGE_BYTES))
                vec_push(&heap->trimmable,
                         (struct extent){pages.start, round_down(foreign->start, PAGE_BYTES)});
            pages.start = round_up(foreign->end + CHUNK_FREE_HEADER, PAGE_BYTES);
        }
    }
    if (pages.start < pages.end)
        vec_push(&heap->trimmable, pages);
}

// Counts the segment's blocks, from `index` on; gives the first block of the next.
static uint32_t tally_segment(struct heap *heap, const struct segment *segment, const uint8_t *uses,
                              uint32_t index)
{
    struct arena *arena = &heap->arenas.items[segment->arena];
    uint64_t free_from = segment->first;
    for (; index < blocks_count(&heap->blocks) && blocks_address(&heap->blocks, index) < segment->extent.end;
         index++) {
        uint64_t chunk = blocks_address(&heap->blocks, index) - CHUNK_HEADER;
        uint64_t size = blocks_size(&heap->blocks, index) + WORD;
        if (uses[index] == CHUNK_FAST) {
            count_free(heap, arena, size);
            continue;
        }
        if (uses[index] == CHUNK_CACHED) {
            arena->cached_bytes += size;
            heap->classes[size_class_of(size)].free_blocks++;
            heap->classes[size_class_of(size)].free_bytes += size;
        } else {
            arena->used_blocks++;
            count_used(heap, size);
        }
        if (chunk - free_from >= PAGE_BYTES)
            add_trimmable(heap, free_from, chunk);
        free_from = chunk + size;
    }
    if (segment->kind == SEGMENT_CURRENT)
        count_free(heap, arena, arena->top_bytes);
    if (segment->kind == SEGMENT_FULL || !segment->arena) // malloc_trim() leaves the other arenas' tops alone
        add_trimmable(heap, free_from, segment->kind == SEGMENT_FULL ? segment->last : segment->extent.end);
    return index;
}

static void tally(struct heap *heap, const uint8_t *uses)
{
    uint32_t index = 0, kept = 0;
    vec_each (segment, &heap->segments) {
        if (segment->kind == SEGMENT_MAPPED) {
            count_used(heap, extent_bytes(segment->extent));
            index++;
        } else {
            index = tally_segment(heap, segment, uses, index);
        }
    }
    for (index = 0; index < blocks_count(&heap->blocks); index++)
        if (uses[index] == CHUNK_USED)
            heap->blocks.packed.items[kept++] = heap->blocks.packed.items[index];
    heap->blocks.packed.count = kept;
    blocks_index(&heap->blocks);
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
    tally(heap, uses);
    return true;
}
