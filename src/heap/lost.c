#include "heap/lost.h"

// What the agent knows of a block. Zeroed if the agent never saw the block.
struct origin {
    uint32_t site_plus_one;
    uint32_t slack; // usable, but not asked for
};

struct tracing {
    const struct blocks *blocks;
    const struct reach *reach;
    struct origin *origins;
};

static void note_origin(void *context, const struct live_block *block)
{
    const struct tracing *tracing = context;
    uint32_t index =
        block->pooled || block->mapping ? NO_BLOCK : blocks_find(tracing->blocks, block->address);
    if (index == NO_BLOCK || !reach_is_lost(tracing->reach, index))
        return;
    uint64_t size = blocks_size(tracing->blocks, index);
    tracing->origins[index] =
        (struct origin){.site_plus_one = block->site + 1, .slack = (uint32_t)(size - MIN(size, block->size))};
}

static void add(struct amount *amount, uint64_t bytes)
{
    amount->blocks++;
    amount->bytes += bytes;
}

static void add_lost(struct lost *lost, struct range block, struct origin origin, bool direct)
{
    const struct kind *kind = kinds_of(&lost->kinds, block);
    uint64_t key = (uint64_t)kind->number << 32 | origin.site_plus_one;
    struct lost_group *group = map_get(&lost->groups, key);
    if (!group) {
        map_put(&lost->groups, key, group = xmalloc(sizeof *group));
        *group = (struct lost_group){.site = origin.site_plus_one - 1, .kind = kind, .example = block.start};
    }
    uint64_t bytes = range_bytes(block) - origin.slack;
    add(direct ? &group->direct : &group->indirect, bytes);
    add(&lost->total, bytes);
}

bool lost_find(struct lost *lost, struct heap_scan *scan, struct reach *reach, struct counter_reader *reader)
{
    *lost = (struct lost){0};
    kinds_init(&lost->kinds, scan);
    const struct blocks *blocks = &scan->heap.blocks;
    reach_mark(reach);
    reach_classify_lost(reach);
    scoped_free struct origin *origins = large_table_create(blocks_count(blocks) * sizeof *origins);
    if (reader && !counter_reader_each_block(reader, note_origin, &(struct tracing){blocks, reach, origins}))
        return false;
    for (uint32_t i = 0; i < blocks_count(blocks); i++) {
        if (i % BLOCKS_A_STEP == 0 && !scan_step("naming lost blocks", i, blocks_count(blocks)))
            return false;
        if (reach_is_lost(reach, i) && !scan->lacks_memory)
            add_lost(lost, blocks_range(blocks, i), origins[i], reach_is_lost_directly(reach, i));
        else
            add(&lost->reached, blocks_size(blocks, i));
    }
    return true;
}

void lost_deinit(struct lost *lost)
{
    map_each (entry, &lost->groups)
        free(entry->value);
    map_deinit(&lost->groups);
    kinds_deinit(&lost->kinds);
}
