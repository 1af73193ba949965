// Listing the live blocks.
#include "agent/poisson.h"
#include "base/progress.h"
#include "trace/config.h"
#include "trace/ledger.h"
#include "trace/ledger_state.h"

#define NODES_A_READ 512U

struct listing {
    const struct ledger *ledger;
    uint32_t now;
    void (*visit)(void *context, const struct live_block *block);
    void *context;
};

static void offer(const struct listing *listing, struct live_block block, uint32_t born)
{
    const struct known_site *site = catalog_site(&listing->ledger->catalog, block.site);
    if (!site)
        return;
    block.weight = 1;
    block.site = site->base;
    if (site->kind == SITE_SAMPLED) {
        block.weight = (double)poisson_weight(block.size, site->sample_bytes).blocks / (1 << WEIGHT_SHIFT);
    }
    block.born = born;
    block.age_ms = (listing->now - MIN(listing->now, born)) * MS_PER_TICK;
    block.counted = born >= CUT_FLOOR(listing->ledger->cut);
    listing->visit(listing->context, &block);
}

static void offer_block(const struct listing *listing, uint64_t key, struct held held)
{
    struct live_block block = {
        .address = key & ~KEY_POOL, .size = held.size, .site = held.site, .pooled = key & KEY_POOL};
    if (held.site)
        offer(listing, block, held.born);
}

static void list_node(const struct listing *listing, const struct node *node, const struct block *blocks)
{
    for (size_t slot = 0; slot < NODE_SLOTS; slot++)
        if (node->tags[slot])
            offer_block(listing, block_key(blocks[slot], node->tags[slot]), held_in_trie(blocks[slot]));
}

static void list_shadows(const struct listing *listing, const struct region_file *region)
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
            offer_block(listing, stretch_start(*entry) + place * SHADOW_GRAIN, held_in_shadow(words[place]));
    }
}

static void list_mappings(const struct listing *listing, const struct region_file *region)
{
    uint32_t count = region_usage(region).ranges;
    scoped_free struct range *ranges = xcalloc(count, sizeof *ranges);
    region_read(region, offsetof(struct region, ranges), ranges, count * sizeof *ranges);
    for (const struct range *range = ranges; range < ranges + count; range++)
        offer(listing,
              (struct live_block){.address = range->start,
                                  .size = range->end - range->start,
                                  .site = range->site,
                                  .mapping = true},
              range->born);
}

bool ledger_each_block(struct ledger *ledger, void (*visit)(void *context, const struct live_block *block),
                       void *context)
{
    const struct region_file *region = &ledger->trace->region;
    uint32_t now = ledger->ended_ticks ? (uint32_t)(ledger->ended_ticks - 1)
                                       : config_ticks(ledger->trace->clock_base_ns);
    struct listing listing = {.ledger = ledger, .now = now, .visit = visit, .context = context};
    size_t node_bytes = NODE_SLOTS * sizeof(struct block);
    scoped_free struct node *nodes = xcalloc(NODES_A_READ, sizeof *nodes);
    scoped_free struct block *blocks = xcalloc(NODES_A_READ, node_bytes);
    for (uint32_t first = 0, total = region_usage(region).nodes; first < total; first += NODES_A_READ) {
        uint32_t count = MIN(NODES_A_READ, total - first);
        if (!progress_step("reading live blocks", first, total))
            return false;
        region_read(region, region->layout.nodes + first * sizeof *nodes, nodes, count * sizeof *nodes);
        region_read(region, region->layout.blocks + first * node_bytes, blocks, count * node_bytes);
        for (size_t i = 0; i < count; i++)
            list_node(&listing, &nodes[i], &blocks[i * NODE_SLOTS]);
    }
    list_shadows(&listing, region);
    list_mappings(&listing, region);
    return true;
}
