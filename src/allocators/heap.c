#include "allocators/heap.h"

#include "allocators/glibc/chunk.h"

#define SMALL_CLASSES 63
#define SMALL_LIMIT KIB

size_t size_class_of(uint64_t chunk_bytes)
{
    if (chunk_bytes <= SMALL_LIMIT)
        return (MAX(chunk_bytes, CHUNK_MIN) - CHUNK_MIN) / CHUNK_ALIGN;
    return SMALL_CLASSES + (size_t)(63 - __builtin_clzl((chunk_bytes - 1) / SMALL_LIMIT));
}

uint64_t size_class_limit(size_t index)
{
    return index < SMALL_CLASSES ? CHUNK_MIN + index * CHUNK_ALIGN
                                 : SMALL_LIMIT << (index - SMALL_CLASSES + 1);
}

static int compare_to_segment(const void *address, const void *segment)
{
    const struct range range = ((const struct segment *)segment)->range;
    return range_holds(range, *(const uint64_t *)address) ? 0
                                                          : COMPARE(*(const uint64_t *)address, range.start);
}

const struct segment *heap_segment_at(const struct heap *heap, uint64_t address)
{
    return heap->segments.count ? bsearch(&address, heap->segments.items, heap->segments.count,
                                          sizeof(struct segment), compare_to_segment)
                                : NULL;
}

void heap_deinit(struct heap *heap)
{
    vec_deinit(&heap->arenas);
    vec_each (segment, &heap->segments)
        free(segment->freed);
    vec_deinit(&heap->segments);
    vec_deinit(&heap->foreign);
    vec_deinit(&heap->trimmable);
    blocks_deinit(&heap->blocks);
    *heap = (struct heap){0};
}

struct module *heap_module(const struct modules *modules)
{
    return modules_named(modules, "libc.so")
               ?: modules_named(modules, "libc-2.") ?: modules_at(modules, modules->entry);
}
