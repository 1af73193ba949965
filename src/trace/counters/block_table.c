#include "trace/counters/block_table.h"

#include "base/progress.h"

#define NODES_A_READ 512U

struct node_blocks {
    struct block slots[NODE_SLOTS];
};

static void visit_shadows(const struct region_file *region, table_visitor *visit, void *context)
{
    scoped_free uint64_t *stretches = xcalloc(REGION_STRETCHES, sizeof *stretches);
    uint64_t words[SHADOW_PLACES];
    region_read(region, offsetof(struct region, stretches), stretches, REGION_STRETCHES * sizeof *stretches);
    for (const uint64_t *entry = stretches; entry < stretches + REGION_STRETCHES; entry++) {
        uint16_t shadow = (uint16_t)*entry;
        if (!shadow || shadow >= region->layout.shadow_count)
            continue;
        region_read(region, region->layout.shadows + shadow * sizeof words, words, sizeof words);
        for (size_t place = 0; place < SHADOW_PLACES; place++)
            if (words[place])
                visit(context, (struct table_entry){.key = stretch_start(*entry) + place * SHADOW_GRAIN,
                                                    .block = held_in_shadow(words[place])});
    }
}

bool block_table_each(const struct region_file *region, const char *activity, table_visitor *visit,
                      void *context)
{
    scoped_free struct node *nodes = xcalloc(NODES_A_READ, sizeof *nodes);
    scoped_free struct node_blocks *blocks = xcalloc(NODES_A_READ, sizeof *blocks);
    for (uint32_t first = 0, total = region_usage(region).nodes; first < total; first += NODES_A_READ) {
        uint32_t count = MIN(NODES_A_READ, total - first);
        if (activity && !progress_step(activity, first, total))
            return false;
        region_read(region, region->layout.nodes + first * sizeof *nodes, nodes, count * sizeof *nodes);
        region_read(region, region->layout.blocks + first * sizeof *blocks, blocks, count * sizeof *blocks);
        for (size_t i = 0; i < count; i++) {
            for (size_t slot = 0; slot < NODE_SLOTS; slot++) {
                struct block block = blocks[i].slots[slot];
                if (nodes[i].tags[slot] && block.where)
                    visit(context, (struct table_entry){.key = block_key(block, nodes[i].tags[slot]),
                                                        .block = held_in_trie(block)});
            }
        }
    }
    visit_shadows(region, visit, context);
    return true;
}

// New tries, in our own memory.
struct tries {
    const struct region_layout *layout;
    VEC(struct node) nodes;
    VEC(struct node_blocks) blocks;
};

static uint32_t add_node(struct tries *tries)
{
    vec_push(&tries->nodes, (struct node){0});
    vec_push(&tries->blocks, (struct node_blocks){0});
    return (uint32_t)tries->nodes.count - 1;
}

// The first free slot along the key's path, as in the agent.
static bool insert(struct tries *tries, struct table_entry entry)
{
    uint64_t path = key_path(entry.key, entry.sampled),
             index = (entry.sampled ? key_sample_root : key_root)(entry.key, tries->layout->root_count);
    for (unsigned depth = 0; depth < TRIE_DEPTH_MAX; depth++, path <<= 1) {
        for (size_t slot = 0; slot < NODE_SLOTS; slot++) {
            if (!tries->nodes.items[index].tags[slot]) {
                tries->nodes.items[index].tags[slot] = key_tag(entry.key);
                tries->blocks.items[index].slots[slot] =
                    block_make(entry.key, entry.block.site, entry.block.size, entry.block.born);
                return true;
            }
        }
        if (!tries->nodes.items[index].children[path >> 63] &&
            tries->nodes.count == tries->layout->node_count)
            return false;
        uint32_t child = tries->nodes.items[index].children[path >> 63] ?: add_node(tries);
        index = tries->nodes.items[index].children[path >> 63] = child;
    }
    return false;
}

void block_table_replace(const struct region_file *region, const table_entry_list *entries)
{
    const struct region_layout *layout = &region->layout;
    volatile struct region *head = region->head;
    struct tries tries = {.layout = layout};
    region_clear(region, offsetof(struct region, stretches), REGION_STRETCHES * sizeof(uint64_t));
    region_clear(region, layout->nodes, layout->size - layout->nodes);
    head->usage.shadows = 0;
    head->usage.spares_taken = head->control.spares_given;

    do
        add_node(&tries);
    while (tries.nodes.count < layout_first_node(layout));
    scoped_free uint8_t *filter = xcalloc(1 << REGION_FILTER_BITS, 1);
    vec_each (entry, entries) {
        head->usage.dropped += !insert(&tries, *entry);
        bool counts = entry->sampled || (head->control.filtered && entry->block.site);
        filter[key_filter(entry->key)] += counts && filter[key_filter(entry->key)] != UINT8_MAX;
    }
    region_write(region, offsetof(struct region, filter), filter, 1 << REGION_FILTER_BITS);
    head->usage.nodes = (uint32_t)tries.nodes.count - layout_first_node(layout);
    region_write(region, layout->blocks, tries.blocks.items, tries.blocks.count * sizeof *tries.blocks.items);
    region_write(region, layout->nodes, tries.nodes.items, tries.nodes.count * sizeof *tries.nodes.items);
    vec_deinit(&tries.nodes);
    vec_deinit(&tries.blocks);
}
