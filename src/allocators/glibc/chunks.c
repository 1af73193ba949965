// Walking the chunks. Every step goes forward and stays inside its segment, so a walk ends on any memory.
#include "allocators/glibc/layout.h"

#define RESUME_CHUNKS 12 // that must follow one another before we trust a header

struct walk {
    struct chunk_walk task;
    uint64_t done_bytes, total_bytes, chunks;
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

// Nothing records how much the other took. Resume at the first new header from which the chunks lead to the
// top.
static uint64_t step_over_foreign(const struct chunk_walk *walk, uint64_t at, uint64_t last)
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
    if (walk->first)
        vec_push(&walk->heap->common->foreign, (struct range){start, at});
    return at;
}

static bool starts_chain(struct space *space, uint64_t at, uint64_t last)
{
    for (unsigned count = 0; count < RESUME_CHUNKS && at < last; count++) {
        uint64_t head = space_word(space, at + WORD), size = head & ~CHUNK_FLAGS;
        if (!is_sound(head, last - at) ||
            !(space_word(space, at + size + WORD) & PREVIOUS_IN_USE || space_word(space, at + size) == size))
            return false;
        at += size;
    }
    return true;
}

// The next valid chunk header after one that has changed under us.
static uint64_t find_next_header(struct space *space, uint64_t at, uint64_t last)
{
    space_forget_all(space);
    for (at += CHUNK_ALIGN; at < last; at += CHUNK_ALIGN)
        if (is_sound(space_stream(space, at)[1], last - at) && starts_chain(space, at, last))
            break;
    return at;
}

// Where to go on after a header that makes no sense; 0 to fail.
static uint64_t step_over_damage(const struct chunk_walk *walk, const struct segment *segment, uint64_t at,
                                 uint64_t head)
{
    if (!segment->arena && !is_sound(head, segment->last - at) && is_fence(walk->space, at))
        return step_over_foreign(walk, at, segment->last);
    error_again(walk->err,
                is_sound(head, segment->last - at) ? "the chunks at %#lx and after it disagree about its size"
                                                   : "the chunk at %#lx has an impossible size",
                at);
    if (!heap_tolerate(walk->heap->common, walk->tolerant, walk->err))
        return 0;
    uint64_t end = at + (head & ~CHUNK_FLAGS);
    if (segment->kind != SEGMENT_CURRENT || !is_sound(head, HEAP_ALIGN) || end <= segment->last ||
        end % walk->space->page_bytes)
        return find_next_header(walk->space, at, segment->last);
    walk->visit(walk->context, segment, at, segment->last - at, false); // the top has come down to here
    return segment->last;
}

static bool walk_segment(struct walk *progress, const struct segment *segment)
{
    const struct chunk_walk *walk = &progress->task;
    for (uint64_t at = segment->first; at < segment->last;) {
        uint64_t head = space_stream(walk->space, at)[1], size = head & ~CHUNK_FLAGS;
        if (segment->kind == SEGMENT_FULL && size <= CHUNK_MIN && at + size == segment->last)
            break; // the stump of an old top
        const uint64_t *next =
            is_sound(head, segment->last - at) ? space_stream(walk->space, at + size) : NULL;
        if (next && (next[1] & PREVIOUS_IN_USE || next[0] == size)) {
            walk->visit(walk->context, segment, at, size, next[1] & PREVIOUS_IN_USE);
            at += size;
        } else if (!(at = step_over_damage(walk, segment, at, head))) {
            return false;
        }
        if (++progress->chunks >= BLOCKS_MAX)
            return error_set(walk->err, "it has more than 2 billion chunks");
        if (progress->chunks % BLOCKS_A_STEP == 0 &&
            !scan_step(walk->activity, progress->done_bytes + at - segment->first, progress->total_bytes))
            return error_cancelled(walk->err);
    }
    progress->done_bytes += range_bytes(segment->range);
    if (walk->end_segment)
        walk->end_segment(walk->context, segment);
    return true;
}

bool glibc_walk_chunks(struct chunk_walk walk)
{
    const struct glibc_heap *heap = walk.heap;
    struct walk progress = {.task = walk, .chunks = heap->mapped_blocks};
    vec_each (arena, &heap->arenas)
        progress.total_bytes += arena->system_bytes;
    vec_each (segment, &heap->segments) {
        if (segment > heap->segments.items && segment[-1].range.end > segment->range.start)
            return error_again(walk.err, "two parts of it overlap at %#lx", segment->range.start);
        if (segment->kind == SEGMENT_MAPPED)
            walk.visit(walk.context, segment, segment->first,
                       segment->range.end - segment->first - (mapped_tail_bytes(heap) ?: WORD), true);
        else if (!walk_segment(&progress, segment))
            return false;
    }
    return true;
}
