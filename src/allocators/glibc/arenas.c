// Finding glibc's arenas, and the memory that each cuts into chunks.
#include "allocators/glibc/layout.h"
#include "base/page.h"

#define DATA_MAX (256 * MIB)
#define ARENAS_MAX 65536
#define SEGMENTS_MAX (1 << 20)
#define SMALLEST_GROWTH (128 * KIB) // of an arena, unless M_TOP_PAD was lowered
#define AT(member) offsetof(struct malloc_state, member)

// `address` is that of the state.
static bool bin_is_empty(const struct malloc_state *state, uint64_t address, size_t bin)
{
    uint64_t self = address + AT(bins) + bin * sizeof *state->bins - CHUNK_HEADER;
    return state->bins[bin][0] == self && state->bins[bin][1] == self;
}

// No size falls in the last bin, so that one is always empty.
static bool read_state(struct space *space, uint64_t address, struct malloc_state *state)
{
    space_read(space, address, state, sizeof *state);
    return bin_is_empty(state, address, BINS - 1);
}

// Moves the members that follow `attached_threads`, where that is missing.
static void normalise(const struct glibc_heap *heap, struct malloc_state *state)
{
    if (heap->has_attached_threads)
        return;
    state->max_system_bytes = state->system_bytes;
    state->system_bytes = state->attached_threads;
}

// In its place, an arena without `attached_threads` has its size.
static bool counts_threads(enum arena_layout layout, const struct malloc_state *main)
{
    uint64_t word = main->attached_threads;
    return layout != ARENA_FAST_HEADS || !word || (word % page_bytes() && word < SMALLEST_GROWTH);
}

// Any arena but the main one follows the header of a heap, whose first word points at it.
static bool is_other_arena(struct space *space, uint64_t address)
{
    return address >= HEAP_ALIGN && space_word(space, round_down(address, MIB)) == address;
}

// Whether the state at `address` lies `offset` into an arena.
static bool looks_like_arena(struct space *space, const struct malloc_state *state, uint64_t address,
                             uint64_t offset)
{
    if (!bin_is_empty(state, address, BINS - 1))
        return false;
    for (size_t bin = 0; bin < BINS; bin++)
        if (!state->bins[bin][0] || !state->bins[bin][1])
            return false;
    struct malloc_state next;
    uint64_t arena = address - offset;
    return state->next == arena ||
           (is_other_arena(space, state->next) && read_state(space, state->next + offset, &next) &&
            (next.next == arena || is_other_arena(space, next.next)));
}

// Before the first malloc it has no top, or its first bin stands in for one.
static bool is_unused(const struct malloc_state *state, uint64_t address, enum arena_layout layout)
{
    bool one_thread =
        state->attached_threads == 1 || (layout == ARENA_FAST_HEADS && !state->attached_threads);
    return state->next == address - arena_state_offset(layout) && one_thread && !state->system_bytes &&
           (!state->top || state->top == address + AT(top));
}

uint64_t glibc_mapped_bytes(const struct maps *maps, uint64_t start, uint64_t size)
{
    uint64_t at = start;
    for (const struct mapping *mapping; at - start < size && (mapping = maps_find(maps, at));)
        at = mapping->end;
    return MIN(at - start, size);
}

static bool covers(const struct maps *maps, struct range range)
{
    return glibc_mapped_bytes(maps, range.start, range_bytes(range)) == range_bytes(range);
}

static bool is_mapped(const struct space *space, struct range range)
{
    if (range.start >= range.end || range.end > ADDRESS_LIMIT)
        return false;
    scoped_maps struct maps now = {
        0}; // the heap may have grown since; and a copy lacks what is kept from forks
    return covers(&space->smaps.maps, range) ||
           (memory_mappings(&space->modules->memory, &now, ERROR_LOGGED) && covers(&now, range));
}

// An arena that is growing has cut its top by the time we look there. What lies below is still good.
static bool has_moved(const struct glibc_heap *heap, const struct space *space, const struct arena *arena,
                      const struct malloc_state *state)
{
    struct malloc_state now;
    if (!memory_read(space->memory, arena->state, &now, sizeof now))
        return false;
    normalise(heap, &now);
    return now.top != state->top || now.system_bytes != state->system_bytes;
}

static bool set_top(const struct glibc_heap *heap, struct arena *arena, struct space *space,
                    const struct malloc_state *state, uint64_t end, struct error *err)
{
    arena->top_bytes = end - state->top;
    return (space_word(space, state->top + WORD) & ~CHUNK_FLAGS) == arena->top_bytes ||
           has_moved(heap, space, arena, state) ||
           error_again(err, "the top chunk, at %#lx, has an impossible size", state->top);
}

static bool add_segment(struct glibc_heap *heap, const struct space *space, struct segment segment,
                        struct error *err)
{
    if (!is_mapped(space, segment.range) || segment.first < segment.range.start ||
        segment.first > segment.last || segment.last > segment.range.end - CHUNK_HEADER ||
        segment.last % CHUNK_ALIGN || heap->segments.count == SEGMENTS_MAX)
        return error_again(err, "the arena at %#lx claims memory that is not its own",
                           heap->arenas.items[segment.arena].address);
    vec_push(&heap->segments, segment);
    return true;
}

static bool refuse_params(struct error *err)
{
    return error_set(err,
                     "its malloc has an unknown layout: the parameters are not where glibc " KNOWN_VERSIONS
                     " keep them");
}

static bool add_scattered_segments(struct glibc_heap *heap, struct space *space,
                                   const struct malloc_state *state, uint64_t first_start, struct error *err)
{
    struct arena *arena = heap->arenas.items;
    if (glibc_find_scattered(heap, space, state->top, first_start) == state->system_bytes)
        return true;
    return has_moved(heap, space, arena, state)
               ? error_again(err, "the main arena changes as it is read")
               : error_set(err, "malloc could not use brk() there, and the memory that it took in its place "
                                "cannot all be found");
}

static bool add_main_segments(struct glibc_heap *heap, struct space *space, const struct malloc_state *state,
                              const struct glibc_data *data, struct error *err)
{
    struct arena_header header;
    space_read(space, heap->main_arena, &header, sizeof header);
    bool contiguous = state->system_bytes && !(header.flags & NONCONTIGUOUS);
    uint64_t start = 0;
    // Only parameters that are recognised without the arena's help can contradict it.
    if (!glibc_find_params(heap, data, state, contiguous, &start))
        return contiguous && (has_moved(heap, space, heap->arenas.items, state) ||
                              (state->max_system_bytes >= state->system_bytes &&
                               state->system_bytes >= page_bytes() &&
                               glibc_find_params(heap, data, state, false, &start)))
                   ? error_again(err, "the main arena's top, %#lx, is outside its memory", state->top)
                   : refuse_params(err);
    if (!contiguous)
        return !state->system_bytes || add_scattered_segments(heap, space, state, start, err);
    struct segment segment = {.range = {start, start + state->system_bytes},
                              .first = round_up(start, CHUNK_ALIGN),
                              .last = state->top};
    return add_segment(heap, space, segment, err) &&
           set_top(heap, heap->arenas.items, space, state, segment.range.end, err);
}

// The others have a chain of heaps, from the one with the top back to the one that holds the arena.
static bool add_chained_segments(struct glibc_heap *heap, struct space *space,
                                 const struct malloc_state *state, uint32_t index, struct error *err)
{
    struct arena *arena = &heap->arenas.items[index];
    struct heap_info info;
    arena->system_bytes = 0;
    for (uint64_t at = round_down(state->top, heap->heap_align); at; at = info.previous) {
        space_read(space, at, &info, sizeof info);
        if (at % heap->heap_align || info.arena != arena->address || info.size > heap->heap_align)
            return error_again(err, "the heap at %#lx does not match its arena", at);
        bool current = !arena->system_bytes;
        uint64_t first = at + arena->address % heap->heap_align + (info.previous ? 0 : arena_size(heap));
        struct segment segment = {.range = {at, at + info.size},
                                  .first = round_up(first, CHUNK_ALIGN),
                                  .last = current ? state->top : at + info.size - CHUNK_HEADER,
                                  .kind = current ? SEGMENT_CURRENT : SEGMENT_FULL,
                                  .arena = index};
        if (!add_segment(heap, space, segment, err) ||
            (current && !set_top(heap, arena, space, state, segment.range.end, err)))
            return false;
        arena->system_bytes += info.size;
    }
    return arena->system_bytes == state->system_bytes || has_moved(heap, space, arena, state) ||
           error_again(err, "the arena at %#lx has lost a heap", arena->address);
}

static uint64_t hash_arena(const struct glibc_heap *heap, const struct space *space, uint64_t address)
{
    char bytes[sizeof(struct arena_header) + sizeof(struct fast_bins) + sizeof(struct malloc_state)];
    return memory_read(space->memory, address, bytes, arena_size(heap)) ? map_hash(0, bytes, arena_size(heap))
                                                                        : 0;
}

static bool add_arenas(struct glibc_heap *heap, struct space *space, const struct glibc_data *data,
                       struct error *err)
{
    struct malloc_state state;
    for (uint64_t at = heap->main_arena; !heap->arenas.count || at != heap->main_arena; at = state.next) {
        uint32_t index = (uint32_t)heap->arenas.count;
        uint64_t hash = hash_arena(heap, space, at), state_at = at + arena_state_offset(heap->layout);
        if (index == ARENAS_MAX || !read_state(space, state_at, &state))
            return error_again(err, "the ring of arenas breaks at %#lx", at);
        normalise(heap, &state);
        vec_push(&heap->arenas, (struct arena){.address = at,
                                               .state = state_at,
                                               .system_bytes = state.system_bytes,
                                               .state_hash = hash});
        if (!(index ? add_chained_segments(heap, space, &state, index, err)
                    : add_main_segments(heap, space, &state, data, err)))
            return false;
    }
    return true;
}

bool glibc_find_arenas(struct glibc_heap *heap, struct space *space, struct range range, struct error *err)
{
    heap->page_bytes = space->page_bytes;
    struct glibc_data data = {.start = round_up(range.start, WORD)};
    data.size = range.end > data.start ? MIN(range.end - data.start, DATA_MAX) : 0;
    scoped_free uint64_t *words = xcalloc(data.size / WORD + 1, WORD);
    space_read(space, data.start, words, data.size);
    data.words = words;
    for (size_t at = 0; at + sizeof(struct malloc_state) <= data.size; at += WORD) {
        const struct malloc_state *state = (const struct malloc_state *)(words + at / WORD);
        for (enum arena_layout layout = 0; layout < ARENA_LAYOUTS; layout++) {
            uint64_t offset = arena_state_offset(layout);
            bool unused = is_unused(state, data.start + at, layout);
            if (!unused && !looks_like_arena(space, state, data.start + at, offset))
                continue;
            heap->layout = layout;
            heap->has_attached_threads = counts_threads(layout, state);
            heap->main_arena = data.start + at - offset;
            // With an unused arena there may be mapped chunks, which belong to no arena.
            bool ok = unused
                          ? glibc_find_params(heap, &data, state, false, &(uint64_t){0}) || refuse_params(err)
                          : add_arenas(heap, space, &data, err);
            vec_sort(&heap->segments, range_compare);
            return ok;
        }
    }
    if (heap->common->module->executable) // so nothing says that it has glibc at all
        return error_set(err, "it is a static program with no malloc, or one with an unknown layout, such as "
                              "musl's in a program that never calls free()");
    return error_set(err, "its malloc has an unknown layout: there is no arena of glibc " KNOWN_VERSIONS);
}

bool glibc_has_changed(const struct glibc_heap *heap, const struct space *space)
{
    vec_each (arena, &heap->arenas)
        if (hash_arena(heap, space, arena->address) != arena->state_hash)
            return true;
    return false;
}
