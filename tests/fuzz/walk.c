#include "walk.h"

#include "../support/plain_memory.h"

struct comparison {
    const struct blocks *blocks;
    uint32_t next;
};

static void compare_block(void *context, struct range block)
{
    struct comparison *comparison = context;
    REQUIRE(comparison->next < blocks_count(comparison->blocks));
    struct range kept = blocks_range(comparison->blocks, comparison->next++);
    REQUIRE(kept.start == block.start && kept.end == block.end);
}

static void check_walk(struct heap *heap, struct space *space)
{
    uint64_t used = 0;
    vec_each (arena, &heap->arenas) {
        REQUIRE(arena->free_bytes <= arena->size_bytes);
        used += (uint64_t)arena->used_blocks;
    }
    REQUIRE(used == blocks_count(&heap->blocks));
    for (uint32_t i = 0; i < used; i++) {
        struct range block = blocks_range(&heap->blocks, i);
        const struct heap_area *area = heap_area_at(heap, block.start);
        REQUIRE(area && block.end <= area->range.end && blocks_find(&heap->blocks, block.start) == i);
        REQUIRE(!i || blocks_range(&heap->blocks, i - 1).end <= block.start);
    }
    struct comparison comparison = {.blocks = &heap->blocks};
    REQUIRE(heap->reader->each_block(heap, space, compare_block, &comparison) && comparison.next == used);
    scoped_vec range_list stale = {0};
    if (heap->reader->list_stale)
        heap->reader->list_stale(heap, space, &heap->blocks, &stale);
}

int64_t fuzz_walk(struct target *model, struct input input, const struct heap_reader *reader,
                  struct range variables)
{
    model_damage(input.bytes, input.size);
    scoped_space struct space space = {0};
    REQUIRE(space_open(&space, &model->modules, (struct space_options){0}, ERROR_LOGGED));
    SCOPED(heap_deinit)
    struct heap heap = {.reader = reader, .module = plain_module_add(&model->modules, "/program", variables)};
    if (!heap_walk(&heap, &space, (struct walk_options){.keep_blocks = true, .tolerant = input.size % 2},
                   ERROR_LOGGED))
        return -1;
    check_walk(&heap, &space);
    return *heap.tear ? -1 : (int64_t)blocks_count(&heap.blocks);
}
