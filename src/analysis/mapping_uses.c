#include "analysis/mapping_uses.h"

#include "analysis/native_heap.h"
#include "base/clock.h"
#include "base/text.h"
#include "heap/stacks.h"

#define FRESH_MS 10000 // an allocator can put memory to another use with no change to the mappings

enum use {
    USE_ARENA,
    USE_LARGE_BLOCK,
    USE_METADATA,
    USE_STACK,
    USES
};

static const char *const use_names[USES] = {"arena", "large block", "malloc metadata", "stack"};

struct mapping_uses {
    range_list ranges[USES]; // by address
    uint64_t maps_hash, found_ms;
};

static void clear(void *value)
{
    struct mapping_uses *uses = value;
    for (enum use use = 0; use < USES; use++)
        vec_deinit(&uses->ranges[use]);
}

static const struct slot_type uses_slot = {.size = sizeof(struct mapping_uses), .deinit = clear};

// False if the heaps changed under the search, which then has found only a part.
static bool find(struct mapping_uses *uses, struct target *target)
{
    scoped_heap_scan struct heap_scan scan = {0};
    bool whole = native_locate(target, &scan, ERROR_LOGGED);
    vec_each (area, &scan.heap.areas)
        vec_push(&uses->ranges[area->is_one_block ? USE_LARGE_BLOCK : USE_ARENA],
                 (struct range){area->range.start, area->reserved_end});
    vec_each (range, &scan.heap.metadata)
        if (heap_metadata_is_apart(&scan.live, *range))
            vec_push(&uses->ranges[USE_METADATA], *range);
    scoped_vec thread_stack_list stacks = {0};
    thread_stacks_find(&scan.live, &stacks);
    vec_each (stack, &stacks)
        vec_push(&uses->ranges[USE_STACK], stack->range);
    return whole;
}

const struct mapping_uses *mapping_uses_of(struct target *target, const struct maps *maps)
{
    struct mapping_uses *uses = target_slot(target, &uses_slot);
    uint64_t hash = 0;
    vec_each (mapping, &maps->list)
        hash = map_hash(hash, &(struct range){mapping->start, mapping->end}, sizeof(struct range));
    if (hash != uses->maps_hash || clock_now_ms() - uses->found_ms > FRESH_MS) {
        clear(uses);
        uses->maps_hash = find(uses, target) ? hash : 0;
        uses->found_ms = clock_now_ms();
    }
    return uses;
}

static uint64_t bytes_within(const range_list *ranges, struct range within)
{
    uint64_t bytes = 0;
    size_t first = vec_count_up_to(ranges, start, within.start);
    for (size_t i = first - (first > 0); i < ranges->count && ranges->items[i].start < within.end; i++)
        bytes += range_bytes(range_overlap(ranges->items[i], within));
    return bytes;
}

char *mapping_uses_describe(const struct mapping_uses *uses, const struct mapping *mapping)
{
    struct range range = {mapping->start, mapping->end};
    char *text = NULL;
    uint64_t known = 0;
    for (enum use use = 0; use < USES; use++) {
        uint64_t bytes = bytes_within(&uses->ranges[use], range);
        if (bytes)
            text_append(&text, "%s%s", text ? ", " : "", use_names[use]);
        known += bytes;
    }
    if (text && known < range_bytes(range) - range_bytes(range) / 4)
        text_append(&text, ", other");
    return text;
}
