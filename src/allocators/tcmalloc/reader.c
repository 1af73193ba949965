// gperftools' heap, in the terms that all allocators share.
#include "allocators/functions.h"
#include "allocators/tcmalloc/layout.h"
#include "base/text.h"

#include <string.h>

#define SIZE_MAP_LEAD 2680 // the tables of a `SizeMap` that come before `struct tc_size_map`

static inline void visit_span(const struct tc_heap *heap, const struct span *span, block_visitor *visit,
                              void *context)
{
    if (!span->size_class) {
        if (span->location == SPAN_IN_USE)
            visit(context, span->range);
        return;
    }
    const uint64_t *marks = heap->marks + span->marks;
    uint64_t size = heap->classes.sizes[span->size_class], at = span->range.start;
    for (uint32_t i = 0, capacity = span_capacity(heap, span); i < capacity; i++, at += size)
        if (!(marks[i / 64] >> i % 64 & 1))
            visit(context, (struct range){at, at + size});
}

static bool each_block(struct heap *common, struct space *space, block_visitor *visit, void *context)
{
    (void)space;
    const struct tc_heap *heap = common->state;
    for (size_t i = 0; i < heap->spans.count; i++) {
        if (i % 64 == 0 && !scan_step("reading blocks", i, heap->spans.count))
            return false;
        visit_span(heap, &heap->spans.items[i], visit, context);
    }
    return true;
}

// As in the allocator's own statistics, what is in any cache is free, and so is the rest after the last
// block.
static void count_slab(struct heap *common, struct arena_stats *arena, const struct span *span)
{
    const struct tc_heap *heap = common->state;
    uint64_t size = heap->classes.sizes[span->size_class], capacity = span_capacity(heap, span), unused = 0;
    for (uint64_t i = 0; i * 64 < capacity; i++)
        unused += (uint64_t)__builtin_popcountl(heap->marks[span->marks + i]);
    heap_count(common, arena, (struct block_counts){size, .used = capacity - unused, .free = unused});
    arena->size_bytes += range_bytes(span->range) - capacity * size;
    arena->free_bytes += range_bytes(span->range) - capacity * size;
    if (unused)
        arena->largest_free_bytes = MAX(arena->largest_free_bytes, (int64_t)size);
    vec_push(&common->slabs, span->range);
}

static void count_spans(struct heap *common)
{
    const struct tc_heap *heap = common->state;
    struct arena_stats *arena = heap_arena(common, "tcmalloc");
    arena->largest_free_bytes = 0;
    vec_each (span, &heap->spans) {
        uint64_t bytes = range_bytes(span->range);
        if (span->size_class) {
            count_slab(common, arena, span);
        } else if (span->location == SPAN_IN_USE) {
            heap_count(common, arena, (struct block_counts){bytes, .used = 1});
        } else if (span->location == SPAN_FREE) {
            heap_count(common, arena, (struct block_counts){bytes, .free = 1});
            arena->largest_free_bytes = MAX(arena->largest_free_bytes, (int64_t)bytes);
            ranges_append(&common->trimmable, span->range);
        }
    }
    arena->cached_bytes = UNKNOWN;
}

struct extension_search {
    struct heap *common;
    struct space *space;
};

// A vtable follows a pointer to its class's type_info, whose second word points to the name.
static void look_for_extension(void *context, struct range block)
{
    const struct extension_search *search = context;
    const struct module *module = search->common->module;
    const char wanted[] = "15MallocExtension";
    char name[sizeof wanted];
    uint64_t vtable = *space_stream(search->space, block.start);
    if (search->common->own_block || vtable < module->start || vtable >= module->end)
        return;
    uint64_t type_info = space_word(search->space, vtable - WORD);
    space_read(search->space, space_word(search->space, type_info + WORD), name, sizeof name);
    if (memcmp(name, wanted, sizeof name) == 0)
        search->common->own_block = block.start;
}

// At its start, an older version makes a MallocExtension, replaces it, and does not free it.
static void find_own_block(struct heap *common, struct space *space)
{
    const struct tc_heap *heap = common->state;
    vec_each (span, &heap->spans)
        if (span->size_class == 1 && !common->own_block)
            visit_span(heap, span, look_for_extension, &(struct extension_search){common, space});
}

static bool walk(struct heap *common, struct space *space, struct walk_options options, struct error *err)
{
    const struct tc_heap *heap = common->state;
    if (heap->fault.kind != ERROR_NONE) {
        *err = heap->fault;
        if (!heap_tolerate(common, options.tolerant, err))
            return false;
    }
    if (!tc_mark_free(common, space, options.tolerant, err))
        return false;
    count_spans(common);
    if (!options.keep_blocks)
        return true;
    if (!heap_keep_blocks(common, space, err))
        return false;
    tc_list_descriptors(common, space);
    find_own_block(common, space);
    return tc_list_profiler_tables(common, space) || error_cancelled(err);
}

static bool has_changed(const struct heap *common, const struct space *space)
{
    const struct tc_heap *heap = common->state;
    struct tc_stats stats;
    return !memory_read(space->memory, heap->stats_address, &stats, sizeof stats) ||
           memcmp(&stats, &heap->stats, sizeof stats) != 0;
}

static void sample_words(const struct heap *common, uint64_t address, const uint64_t *words, size_t count,
                         struct heap_sample *sample)
{
    const struct tc_heap *heap = common->state;
    uint64_t step = 1ULL << heap->page_bits, end = address + count * sizeof *words;
    for (uint64_t at = address, next; at < end; at = next) {
        const struct span *span = range_find(&heap->spans, at);
        next = MIN(round_down(at, step) + step, end);
        if (span && span->size_class)
            sample->blocks += span->taken * (double)(next - at) / (double)range_bytes(span->range);
    }
}

// A thread carries blocks from one list to another while it waits for a lock, and a span is half made while
// the allocator calls the C++ library.
static void find_functions(const struct heap *common, struct space *space, range_list *functions)
{
    const struct tc_heap *heap = common->state;
    uint64_t page_heap = heap->root - TC_CLASS_CACHE_BYTES;
    struct range variables[] = {
        {heap->size_map - SIZE_MAP_LEAD, heap->size_map + sizeof heap->classes + WORD},
        {heap->central, heap->central + sizeof(struct tc_central)},
        {page_heap, page_heap + WORD},
        {heap->root, heap->root + WORD},
        {heap->root + (WORD << heap->root_bits), heap->stats_address + sizeof heap->stats},
    };
    // The size map ends with the number of classes. Newer versions have the least length of a span before
    // that, and start the page heap with that length and a lock.
    if (space_word(space, variables[0].end - WORD) != heap->class_count) {
        variables[0].end += WORD;
        variables[2].start -= 2 * WORD;
    }
    if (text_starts(text_basename(common->module->path), "libtcmalloc"))
        functions_add_all(common->module, functions);
    else
        functions_find(space, common->module, &(range_list){.items = variables, .count = COUNT_OF(variables)},
                       functions);
}

static void destroy(void *state)
{
    struct tc_heap *heap = state;
    vec_deinit(&heap->spans);
    free(heap->marks);
    free(heap);
}

const struct heap_reader tcmalloc_reader = {
    .locate = tc_locate,
    .walk = walk,
    .each_block = each_block,
    .has_changed = has_changed,
    .sample = sample_words,
    .functions = find_functions,
    .destroy = destroy,
};
