// jemalloc's heap, in the terms that all allocators share.
#include "allocators/jemalloc/reader.h"

#include "allocators/functions.h"
#include "allocators/jemalloc/layout.h"

#define TREE_HEADER_MAX 128 // a pointer and a lock come before the root

// Extents that touch form one area. Retained ones at its end are only reserved.
static void list_areas(const struct jemalloc_heap *heap)
{
    struct heap_area *area = NULL;
    vec_each (extent, &heap->extents) {
        uint64_t start = extent->range.start;
        if (!area || area->reserved_end != start)
            area = vec_push(&heap->common->areas, (struct heap_area){.range = {start, start}});
        area->reserved_end = extent->range.end;
        if (extent->kind != EXTENT_RETAINED)
            area->range.end = extent->range.end;
    }
}

// The extents are a few percent of the heap, and nothing less tells where the areas are.
static bool locate(struct heap *common, struct space *space, struct error *err)
{
    struct jemalloc_heap *heap = common->state = xcalloc(1, sizeof *heap);
    heap->common = common;
    if (!jemalloc_find_classes(heap, space, common->module))
        return error_set(err, "this jemalloc has an unknown layout: its size classes were not found");
    if (!jemalloc_find_bases(heap, space))
        return error_cancelled(err);
    vec_each (base, &heap->bases)
        vec_push(&common->metadata, *base);
    if (jemalloc_bases_are_fresh(heap, space))
        return true;
    if (!jemalloc_find_tree(heap, space, err) || !jemalloc_read_extents(heap, space, err))
        return false;
    list_areas(heap);
    return jemalloc_read_threads(heap, space, err) &&
           (jemalloc_read_explicit_caches(heap, space) || error_cancelled(err));
}

static uint64_t class_limit(const struct jemalloc_heap *heap, uint64_t bytes)
{
    const uint64_t *limit = heap->class_bytes + heap->small_classes / 2;
    while (*limit < bytes)
        limit++;
    return *limit;
}

// As jemalloc's statistics count: a large block's padding is free, a cached block is used, and a small block
// that the profiler has sampled uses its whole extent.
static void count_extent(const struct jemalloc_heap *heap, const struct extent *extent,
                         struct arena_stats *arena)
{
    uint64_t size = range_bytes(extent->range);
    bool is_dirty = extent->kind == EXTENT_DIRTY;
    bool is_sampled = extent->kind == EXTENT_LARGE && extent->class < heap->small_classes;
    uint64_t bytes = is_dirty ? size : extent_block_bytes(heap, extent);
    if (is_sampled)
        bytes = MAX(bytes, size - heap->large_padding);
    uint64_t used = extent->blocks - extent->free - extent->cached, free = is_dirty ? 1 : extent->free;
    struct size_class *class = heap_class(
        heap->common, is_dirty || is_sampled ? class_limit(heap, bytes) : heap->class_bytes[extent->class]);
    class->used_blocks += used;
    class->used_bytes += used * bytes;
    class->free_blocks += free + extent->cached;
    class->free_bytes += (free + extent->cached) * bytes;
    arena->size_bytes += size;
    arena->free_bytes += size - (used + extent->cached) * bytes;
    arena->cached_bytes += (int64_t)(extent->cached * bytes);
    arena->used_blocks += (int64_t)used;
    arena->free_blocks += (int64_t)free;
    arena->largest_free_bytes = MAX(arena->largest_free_bytes, free ? (int64_t)bytes : 0);
}

static void count_extents(const struct jemalloc_heap *heap)
{
    struct heap *common = heap->common;
    uint16_t rows[JEMALLOC_ARENAS_MAX] = {0}; // by arena, counted from 1
    vec_each (extent, &heap->extents) {
        if (extent->kind == EXTENT_RETAINED)
            continue;
        if (!rows[extent->arena]) {
            char name[sizeof common->arenas.items->name];
            snprintf(name, sizeof name, "jemalloc %u", extent->arena);
            heap_arena(common, name);
            rows[extent->arena] = (uint16_t)common->arenas.count;
        }
        count_extent(heap, extent, &common->arenas.items[rows[extent->arena] - 1]);
        if (extent->kind == EXTENT_DIRTY)
            ranges_append(&common->trimmable, extent->range);
        else if (extent->kind == EXTENT_SLAB)
            vec_push(&common->slabs, extent->range);
    }
}

static bool each_block(struct heap *common, struct space *space, block_visitor *visit, void *context)
{
    (void)space;
    const struct jemalloc_heap *heap = common->state;
    for (size_t i = 0, since_step = 0; i < heap->extents.count; i++) {
        const struct extent *extent = &heap->extents.items[i];
        if ((since_step += extent->blocks) >= BLOCKS_A_STEP) {
            since_step = 0;
            if (!scan_step("reading blocks", i, heap->extents.count))
                return false;
        }
        uint64_t bytes = extent_block_bytes(heap, extent), at = extent->range.start + extent->offset;
        for (size_t block = 0; block < extent->blocks; block++, at += bytes)
            if (!(heap->bitmaps.items[extent->bitmap + block / 64] >> block % 64 & 1))
                visit(context, (struct range){at, at + bytes});
    }
    return true;
}

static bool walk(struct heap *common, struct space *space, struct walk_options options, struct error *err)
{
    const struct jemalloc_heap *heap = common->state;
    if (heap->contradiction.kind != ERROR_NONE) {
        *err = heap->contradiction;
        if (!heap_tolerate(common, options.tolerant, err))
            return false;
    }
    count_extents(heap);
    return !options.keep_blocks || heap_keep_blocks(common, space, err);
}

static void list_stale(const struct heap *common, struct space *space, const struct blocks *blocks,
                       range_list *stale)
{
    jemalloc_list_breaks(common->state, space, blocks, stale);
    jemalloc_list_lock_owners(common->state, space, blocks, stale);
}

static bool has_changed(const struct heap *common, const struct space *space)
{
    const struct jemalloc_heap *heap = common->state;
    vec_each (watched, &heap->watched) {
        size_t size = range_bytes(watched->range);
        scoped_free void *bytes = xmalloc(size);
        if (!memory_read(space->memory, watched->range.start, bytes, size) ||
            map_hash(0, bytes, size) != watched->hash)
            return true;
    }
    return false;
}

// The words tell nothing, but their extents do.
static void sample_words(const struct heap *common, uint64_t address, const uint64_t *words, size_t count,
                         struct heap_sample *sample)
{
    (void)words;
    const struct jemalloc_heap *heap = common->state;
    for (uint64_t end = address + count * WORD, next; address < end; address = next) {
        const struct extent *extent = range_find(&heap->extents, address);
        next = MIN(end, round_down(address, heap->page_bytes) + heap->page_bytes);
        if (extent)
            sample->blocks += (double)(extent->blocks - extent->free) * (double)(next - address) /
                              (double)range_bytes(extent->range);
    }
}

// Every path that moves a block has a frame in a function that names the size classes or the tree.
static void find_functions(const struct heap *common, struct space *space, range_list *functions)
{
    const struct jemalloc_heap *heap = common->state;
    struct range variables[] = {heap->class_table, {heap->root - TREE_HEADER_MAX, heap->root + 1}};
    if (jemalloc_has_own_library(heap))
        functions_add_all(common->module, functions);
    else
        functions_find(space, common->module, &(range_list){.items = variables, .count = heap->root ? 2 : 1},
                       functions);
}

static void destroy(void *state)
{
    struct jemalloc_heap *heap = state;
    vec_deinit(&heap->bases);
    vec_deinit(&heap->extents);
    vec_deinit(&heap->bitmaps);
    vec_deinit(&heap->watched);
    map_deinit(&heap->tsds);
    free(heap);
}

bool jemalloc_is_in(struct space *space, struct module *module)
{
    return jemalloc_find_classes(&(struct jemalloc_heap){0}, space, module);
}

const struct heap_reader jemalloc_reader = {
    .locate = locate,
    .walk = walk,
    .each_block = each_block,
    .list_stale = list_stale,
    .has_changed = has_changed,
    .sample = sample_words,
    .functions = find_functions,
    .destroy = destroy,
};
