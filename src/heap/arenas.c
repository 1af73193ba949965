// Finding glibc's arenas, and the memory that each cuts into chunks.
#include "heap/glibc.h"

#define DATA_MAX (256 * MIB)
#define ARENAS_MAX 65536
#define SEGMENTS_MAX (1 << 20)
#define AT(member) offsetof(struct malloc_state, member)

// The end of glibc's `mp_`, whose start differs between versions.
struct malloc_params {
    uint64_t mapped_bytes, max_mapped_bytes, sbrk_base, cache_bins, cache_max_bytes;
};

static bool bin_is_empty(const struct malloc_state *state, uint64_t address, size_t bin)
{
    uint64_t self = address + AT(bins) + bin * sizeof *state->bins - CHUNK_HEADER;
    return state->bins[bin][0] == self && state->bins[bin][1] == self;
}

// No size falls in the last bin, so that one is always empty.
static bool looks_like_arena(struct space *space, const struct malloc_state *state, uint64_t address)
{
    if (!bin_is_empty(state, address, BINS - 1))
        return false;
    for (size_t bin = 0; bin < BINS; bin++)
        if (!state->bins[bin][0] || !state->bins[bin][1])
            return false;
    return state->next == address || (state->next >= HEAP_ALIGN &&
                                      space_word(space, round_down(state->next, HEAP_ALIGN)) == state->next);
}

// Before the first malloc it has no top, or its first bin stands in for one.
static bool is_unused(const struct malloc_state *state, uint64_t address)
{
    return state->next == address && state->attached_threads == 1 && !state->system_bytes &&
           (!state->top || state->top == address + AT(top));
}

static bool is_mapped(const struct space *space, struct extent extent)
{
    if (extent.start >= extent.end || extent.end > BLOCK_ADDRESS_LIMIT)
        return false;
    for (const struct mapping *mapping; extent.start < extent.end; extent.start = mapping->end)
        if (!(mapping = maps_find(&space->smaps.maps, extent.start)))
            return false;
    return true;
}

static bool add_segment(struct heap *heap, const struct space *space, struct segment segment,
                        struct error *err)
{
    if (!is_mapped(space, segment.extent) || segment.first < segment.extent.start ||
        segment.first > segment.last || segment.last > segment.extent.end - CHUNK_HEADER ||
        segment.last % CHUNK_ALIGN || heap->segments.count == SEGMENTS_MAX)
        return error_again(err, "the arena at %#lx claims memory that is not its own",
                           heap->arenas.items[segment.arena].address);
    vec_push(&heap->segments, segment);
    return true;
}

static const struct malloc_params *find_params(const uint64_t *data, size_t size, uint64_t sbrk_base)
{
    for (size_t i = 0; i * WORD + sizeof(struct malloc_params) <= size; i++) {
        const struct malloc_params *params = (const struct malloc_params *)(data + i);
        if (params->sbrk_base == sbrk_base && params->mapped_bytes <= params->max_mapped_bytes &&
            (params->mapped_bytes | params->max_mapped_bytes) % PAGE_BYTES == 0 && params->cache_bins <= 128)
            return params;
    }
    return NULL;
}

// The main arena's memory is one piece that ends with its top.
static bool add_main_segment(struct heap *heap, struct space *space, const struct malloc_state *state,
                             uint64_t *base, struct error *err)
{
    if (state->flags & NONCONTIGUOUS)
        return error_set(err, "malloc could not use brk() there, and keeps no list of the memory that it "
                              "took in its place");
    if (!state->system_bytes)
        return true;
    uint64_t end = state->top + heap->arenas.items[0].top_bytes;
    *base = end - state->system_bytes;
    return add_segment(
        heap, space,
        (struct segment){.extent = {*base, end}, .first = round_up(*base, CHUNK_ALIGN), .last = state->top},
        err);
}

// The others have a chain of heaps, from the one with the top back to the one that holds the arena.
static bool add_chained_segments(struct heap *heap, struct space *space, const struct malloc_state *state,
                                 uint32_t index, struct error *err)
{
    const struct arena *arena = &heap->arenas.items[index];
    uint64_t left = state->system_bytes;
    struct heap_info info;
    for (uint64_t at = round_down(state->top, HEAP_ALIGN); at; at = info.previous, left -= info.size) {
        space_read(space, at, &info, sizeof info);
        bool current = left == state->system_bytes;
        if (at % HEAP_ALIGN || info.arena != arena->address || info.size > MIN(left, HEAP_ALIGN) ||
            (current && state->top + arena->top_bytes != at + info.size))
            return error_again(err, "the heap at %#lx does not match its arena", at);
        uint64_t first = at + arena->address % HEAP_ALIGN + (info.previous ? 0 : sizeof *state);
        struct segment segment = {.extent = {at, at + info.size},
                                  .first = round_up(first, CHUNK_ALIGN),
                                  .last = current ? state->top : at + info.size - CHUNK_HEADER,
                                  .kind = current ? SEGMENT_CURRENT : SEGMENT_FULL,
                                  .arena = index};
        if (!add_segment(heap, space, segment, err))
            return false;
    }
    return !left || error_again(err, "the arena at %#lx has lost a heap", arena->address);
}

static bool add_arenas(struct heap *heap, struct space *space, uint64_t *sbrk_base, struct error *err)
{
    struct malloc_state state;
    for (uint64_t at = heap->main_arena; !heap->arenas.count || at != heap->main_arena; at = state.next) {
        uint32_t index = (uint32_t)heap->arenas.count;
        space_read(space, at, &state, sizeof state);
        if (index == ARENAS_MAX || !bin_is_empty(&state, at, BINS - 1))
            return error_again(err, "the ring of arenas breaks at %#lx", at);
        uint64_t top_bytes = state.system_bytes ? space_word(space, state.top + WORD) & ~CHUNK_FLAGS : 0;
        vec_push(&heap->arenas,
                 (struct arena){.address = at, .system_bytes = state.system_bytes, .top_bytes = top_bytes});
        if (!(index ? add_chained_segments(heap, space, &state, index, err)
                    : add_main_segment(heap, space, &state, sbrk_base, err)))
            return false;
    }
    return true;
}

static uint64_t find_main_arena(struct space *space, const uint64_t *data, struct extent extent, bool *unused)
{
    for (uint64_t at = extent.start; at + sizeof(struct malloc_state) <= extent.end; at += WORD, data++) {
        const struct malloc_state *state = (const struct malloc_state *)data;
        *unused = is_unused(state, at);
        if (*unused || looks_like_arena(space, state, at))
            return at;
    }
    return 0;
}

bool glibc_find_arenas(struct heap *heap, struct space *space, struct extent data, struct error *err)
{
    data.start = round_up(data.start, WORD);
    size_t size = data.end > data.start ? MIN(data.end - data.start, DATA_MAX) : 0;
    scoped_free uint64_t *words = xcalloc(size / WORD + 1, WORD);
    space_read(space, data.start, words, size);
    bool unused = false;
    heap->main_arena = find_main_arena(space, words, (struct extent){data.start, data.start + size}, &unused);
    if (!heap->main_arena)
        return error_set(err, "it has no heap of glibc 2.27 or later, the only kind that can be walked");
    uint64_t sbrk_base = 0;
    if (!unused && !add_arenas(heap, space, &sbrk_base, err))
        return false;
    const struct malloc_params *params = sbrk_base ? find_params(words, size, sbrk_base) : NULL;
    if (sbrk_base && !params)
        return error_again(err, "the size of the top chunk does not match the main arena");
    if (params) {
        uint64_t at = data.start + (uint64_t)((const uint64_t *)params - words) * WORD;
        heap->params = (struct extent){at, at + sizeof *params};
        heap->mapped_bytes = params->mapped_bytes;
    }
    return true;
}
