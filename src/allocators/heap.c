#include "allocators/heap.h"

#include <string.h>

#define EXACT_CLASS_MAX (64 * KIB)

bool heap_locate(struct heap *heap, struct space *space, struct error *err)
{
    heap_deinit(heap);
    return heap->reader->locate(heap, space, err);
}

bool heap_walk(struct heap *heap, struct space *space, struct walk_options options, struct error *err)
{
    return heap_locate(heap, space, err) && heap->reader->walk(heap, space, options, err);
}

void heap_deinit(struct heap *heap)
{
    if (heap->state)
        heap->reader->destroy(heap->state);
    vec_deinit(&heap->elsewhere);
    vec_deinit(&heap->areas);
    vec_deinit(&heap->metadata);
    vec_deinit(&heap->arenas);
    vec_deinit(&heap->classes);
    vec_deinit(&heap->foreign);
    vec_deinit(&heap->trimmable);
    vec_deinit(&heap->slabs);
    blocks_deinit(&heap->blocks);
    *heap = (struct heap){.reader = heap->reader, .module = heap->module};
}

bool heap_metadata_is_apart(const struct space *space, struct range metadata)
{
    return (metadata.start | metadata.end) % space->page_bytes == 0 &&
           !modules_at(space->modules, metadata.start);
}

const struct heap_area *heap_area_at(const struct heap *heap, uint64_t address)
{
    return range_find(&heap->areas, address);
}

void heap_add_area(struct heap *heap, struct range range, bool is_one_block)
{
    struct heap_area *area = vec_push(&heap->areas, (struct heap_area){range, range.end, is_one_block});
    if (heap->areas.count > 1 && area[-1].range.end == range.start && !area[-1].is_one_block &&
        !is_one_block) {
        area[-1].range.end = area[-1].reserved_end = range.end;
        heap->areas.count--;
    }
}

struct arena_stats *heap_arena(struct heap *heap, const char *name)
{
    vec_each (arena, &heap->arenas)
        if (strncmp(arena->name, name, sizeof arena->name - 1) == 0)
            return arena;
    struct arena_stats *arena =
        vec_push(&heap->arenas, (struct arena_stats){.top_bytes = UNKNOWN, .largest_free_bytes = UNKNOWN});
    snprintf(arena->name, sizeof arena->name, "%s", name);
    return arena;
}

struct size_class *heap_class(struct heap *heap, uint64_t limit_bytes)
{
    size_t index = vec_count_up_to(&heap->classes, limit_bytes, limit_bytes);
    if (index && heap->classes.items[index - 1].limit_bytes == limit_bytes)
        return &heap->classes.items[index - 1];
    vec_push(&heap->classes, (struct size_class){0});
    struct size_class *class = &heap->classes.items[index];
    memmove(class + 1, class, (heap->classes.count - 1 - index) * sizeof *class);
    *class = (struct size_class){.limit_bytes = limit_bytes};
    return class;
}

void heap_count(struct heap *heap, struct arena_stats *arena, struct block_counts counts)
{
    uint64_t bytes = counts.block_bytes, unused = counts.free + counts.cached;
    struct size_class *class =
        heap_class(heap, bytes <= EXACT_CLASS_MAX ? bytes : 2ULL << (63 - __builtin_clzl(bytes - 1)));
    class->used_blocks += counts.used;
    class->used_bytes += counts.used * bytes;
    class->free_blocks += unused;
    class->free_bytes += unused * bytes;
    arena->size_bytes += (counts.used + unused) * bytes;
    arena->free_bytes += counts.free * bytes;
    arena->cached_bytes += (int64_t)(counts.cached * bytes);
    arena->used_blocks += (int64_t)counts.used;
    arena->free_blocks += (int64_t)counts.free;
}

static void keep_block(void *blocks, struct range block)
{
    blocks_add(blocks, block.start, range_bytes(block));
}

bool heap_keep_blocks(struct heap *heap, struct space *space, struct error *err)
{
    int64_t count = 0;
    vec_each (row, &heap->arenas)
        count += row->used_blocks;
    if (count >= BLOCKS_MAX)
        return error_set(err, "it has more than 2 billion blocks");
    if (!heap->reader->each_block(heap, space, keep_block, &heap->blocks))
        return error_cancelled(err);
    blocks_index(&heap->blocks);
    return true;
}

bool heap_tolerate(struct heap *heap, bool tolerant, const struct error *err)
{
    if (tolerant && !*heap->tear)
        snprintf(heap->tear, sizeof heap->tear, "%.*s", (int)sizeof heap->tear - 1, err->cause);
    return tolerant;
}
