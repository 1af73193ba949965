#include "allocators/heap.h"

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
    vec_deinit(&heap->areas);
    vec_deinit(&heap->metadata);
    vec_deinit(&heap->arenas);
    vec_deinit(&heap->classes);
    vec_deinit(&heap->foreign);
    vec_deinit(&heap->trimmable);
    blocks_deinit(&heap->blocks);
    *heap = (struct heap){.reader = heap->reader, .module = heap->module};
}

const struct heap_area *heap_area_at(const struct heap *heap, uint64_t address)
{
    return range_find(&heap->areas, address);
}

bool heap_tolerate(struct heap *heap, bool tolerant, const struct error *err)
{
    if (tolerant && !*heap->tear)
        snprintf(heap->tear, sizeof heap->tear, "%.*s", (int)sizeof heap->tear - 1, err->cause);
    return tolerant;
}
