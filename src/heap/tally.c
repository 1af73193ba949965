// Adding up a walked heap: by arena, by size class, and the pages that could be given back.
#include "heap/glibc.h"

void glibc_count_free(struct heap *heap, struct arena *arena, uint64_t size)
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
            glibc_count_free(heap, arena, size);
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
        glibc_count_free(heap, arena, arena->top_bytes);
    if (segment->kind == SEGMENT_FULL || !segment->arena) // malloc_trim() leaves the other arenas' tops alone
        add_trimmable(heap, free_from, segment->kind == SEGMENT_FULL ? segment->last : segment->extent.end);
    return index;
}

void glibc_tally(struct heap *heap, const uint8_t *uses)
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
