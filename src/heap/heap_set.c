#include "heap/heap_set.h"

#include "heap/core_doubts.h"

#include <string.h>

void heap_set_add(heap_set *set, const struct allocator *allocator, bool required)
{
    vec_push(set,
             (struct heap_member){.allocator = *allocator,
                                  .required = required,
                                  .heap = {.reader = allocator->type->reader, .module = allocator->module}});
}

// A contradiction or a cancellation concerns the whole scan. Any other failure leaves out one optional heap.
static bool leave_out(struct heap_member *member, const struct error *err)
{
    if (member->required || err->kind != ERROR_FAILED)
        return false;
    member->unread = *err;
    heap_deinit(&member->heap);
    return true;
}

static struct heap *first_of_its_kind(heap_set *set, const struct heap_member *member)
{
    for (struct heap_member *earlier = set->items; earlier < member; earlier++)
        if (earlier->heap.reader == member->heap.reader && heap_member_was_read(earlier))
            return &earlier->heap;
    return NULL;
}

static void list_elsewhere(const heap_set *set, struct heap *heap)
{
    vec_each (other, set)
        vec_each (area, &other->heap.areas)
            if (&other->heap != heap)
                vec_push(&heap->elsewhere, area->range);
    vec_sort(&heap->elsewhere, range_compare);
}

static bool locate_members(heap_set *set, struct space *space, struct error *err)
{
    vec_each (member, set) {
        heap_deinit(&member->heap);
        member->unread = (struct error){0};
    }
    vec_each (member, set) {
        struct heap *heap = &member->heap;
        heap->first_copy = first_of_its_kind(set, member);
        bool ok = heap->reader ? heap->reader->locate(heap, space, err)
                               : error_set(err, "meminspect has no reader for this allocator");
        if (!ok && heap->reader)
            core_explain_unfound(core_of(space->memory), err);
        if (!ok && !leave_out(member, err))
            return false;
    }
    vec_each (member, set)
        list_elsewhere(set, &member->heap);
    return true;
}

static void add_area(struct heap *merged, struct heap_area area, const range_list *foreign)
{
    vec_each (hole, foreign) {
        if (!range_holds(area.range, hole->start))
            continue;
        struct heap_area before = area;
        before.range.end = before.reserved_end = hole->start;
        vec_push(&merged->areas, before);
        area.range.start = hole->end;
    }
    vec_push(&merged->areas, area);
}

static void add_class(struct heap *merged, const struct size_class *class)
{
    struct size_class *sum = heap_class(merged, class->limit_bytes);
    sum->used_blocks += class->used_blocks;
    sum->used_bytes += class->used_bytes;
    sum->free_blocks += class->free_blocks;
    sum->free_bytes += class->free_bytes;
}

static void append_ranges(range_list *to, const range_list *from)
{
    vec_each (range, from)
        vec_push(to, *range);
    vec_sort(to, range_compare);
}

// `copy` counts the heaps of this one's allocator, from 1.
static void merge_member(struct heap *merged, const struct heap *heap, unsigned copy)
{
    vec_each (area, &heap->areas)
        add_area(merged, *area, &heap->foreign);
    vec_each (arena, &heap->arenas) {
        char *name = vec_push(&merged->arenas, *arena)->name;
        if (copy > 1)
            snprintf(name + strlen(name), sizeof arena->name - strlen(name), " (copy %u)", copy);
    }
    vec_each (class, &heap->classes)
        add_class(merged, class);
    append_ranges(&merged->metadata, &heap->metadata);
    append_ranges(&merged->foreign, &heap->foreign);
    append_ranges(&merged->trimmable, &heap->trimmable);
    merged->handle_offset = MAX(merged->handle_offset, heap->handle_offset);
    merged->unfound_bytes += heap->unfound_bytes;
    if (!*merged->tear)
        memcpy(merged->tear, heap->tear, sizeof merged->tear);
}

// Most processes have blocks in one heap only. Its index is then shared, not copied.
static bool merge_blocks(const heap_set *set, struct blocks *merged, struct error *err)
{
    scoped_vec VEC(struct cursor {
        const struct blocks *blocks;
        uint32_t next;
    }) cursors = {0};
    uint64_t count = 0, end = 0;
    vec_each (member, set) {
        if (blocks_count(&member->heap.blocks))
            vec_push(&cursors, (struct cursor){.blocks = &member->heap.blocks});
        count += blocks_count(&member->heap.blocks);
    }
    if (cursors.count == 1) {
        *merged = *cursors.items->blocks;
        return true;
    }
    if (count >= BLOCKS_MAX)
        return error_set(err, "it has more than 2 billion blocks");
    while (cursors.count) {
        struct cursor *lowest = cursors.items;
        vec_each (cursor, &cursors)
            if (blocks_address(cursor->blocks, cursor->next) < blocks_address(lowest->blocks, lowest->next))
                lowest = cursor;
        struct range block = blocks_range(lowest->blocks, lowest->next);
        if (block.start < end)
            return error_again(err, "two allocators claim the block at %#lx", block.start);
        blocks_add_from(merged, lowest->blocks, lowest->next++);
        end = block.end;
        if (lowest->next == blocks_count(lowest->blocks))
            *lowest = cursors.items[--cursors.count];
    }
    blocks_index(merged);
    return true;
}

static void merge(const heap_set *set, struct heap *merged)
{
    vec_each (member, set) {
        unsigned copy = 1;
        for (const struct heap_member *earlier = set->items; earlier < member; earlier++)
            copy += earlier->allocator.type == member->allocator.type;
        merge_member(merged, &member->heap, copy);
    }
    vec_sort(&merged->areas, range_compare);
}

static void clear_merged(const heap_set *set, struct heap *merged)
{
    vec_each (member, set)
        if (merged->blocks.packed.items && merged->blocks.packed.items == member->heap.blocks.packed.items)
            merged->blocks = (struct blocks){0};
    heap_deinit(merged);
}

bool heap_set_locate(heap_set *set, struct heap *merged, struct space *space, struct error *err)
{
    clear_merged(set, merged);
    bool ok = locate_members(set, space, err);
    merge(set, merged);
    return ok;
}

bool heap_set_locate_all(heap_set *set, struct heap *merged, struct space *space, struct error *err)
{
    clear_merged(set, merged);
    bool ok = locate_members(set, space, err);
    vec_each (member, set)
        if (ok && heap_member_was_read(member) && member->heap.reader->locate_large)
            member->heap.reader->locate_large(&member->heap, space);
    merge(set, merged);
    return ok;
}

bool heap_set_walk(heap_set *set, struct heap *merged, struct space *space, struct walk_options options,
                   struct error *err)
{
    clear_merged(set, merged);
    if (!locate_members(set, space, err))
        return false;
    vec_each (member, set)
        if (heap_member_was_read(member) && !member->heap.reader->walk(&member->heap, space, options, err) &&
            !leave_out(member, err))
            return false;
    merge(set, merged);
    return merge_blocks(set, &merged->blocks, err);
}

void heap_set_deinit(heap_set *set, struct heap *merged)
{
    clear_merged(set, merged);
    vec_each (member, set)
        heap_deinit(&member->heap);
    vec_deinit(set);
}

const struct heap *heap_set_owner(const heap_set *set, uint64_t address)
{
    vec_each (member, set)
        if (heap_area_at(&member->heap, address) && !range_find(&member->heap.foreign, address))
            return &member->heap;
    return NULL;
}

bool heap_set_each_block(heap_set *set, struct space *space, block_visitor *visit, void *context)
{
    vec_each (member, set)
        if (member->heap.areas.count &&
            !member->heap.reader->each_block(&member->heap, space, visit, context))
            return false;
    return true;
}

bool heap_set_has_changed(const heap_set *set, const struct space *space)
{
    vec_each (member, set)
        if (member->heap.state && member->heap.reader->has_changed(&member->heap, space))
            return true;
    return false;
}

void heap_set_sample(const heap_set *set, uint64_t address, const uint64_t *words, size_t count,
                     struct heap_sample *sample)
{
    vec_each (member, set)
        if (member->heap.state)
            member->heap.reader->sample(&member->heap, address, words, count, sample);
}

void heap_set_code(const heap_set *set, struct space *space, struct malloc_code *code)
{
    vec_each (member, set) {
        const struct heap *heap = &member->heap;
        if (heap->state && heap->reader->functions)
            heap->reader->functions(heap, space, &code->functions);
        else if (heap->state)
            vec_push(&code->ranges, heap->reader->code(heap, space));
    }
}
