// Listing the live blocks.
#include "agent/poisson.h"
#include "trace/block_table.h"
#include "trace/config.h"
#include "trace/ledger.h"
#include "trace/ledger_state.h"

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

static void offer_block(void *listing, struct table_entry entry)
{
    struct live_block block = {.address = entry.key & ~KEY_POOL,
                               .size = entry.block.size,
                               .site = entry.block.site,
                               .pooled = entry.key & KEY_POOL};
    if (entry.block.site)
        offer(listing, block, entry.block.born);
}

static void list_mappings(const struct listing *listing, const struct region_file *region)
{
    uint32_t count = region_usage(region).ranges;
    scoped_free struct range *ranges = xcalloc(count, sizeof *ranges);
    region_read(region, region->layout.ranges, ranges, count * sizeof *ranges);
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
    if (!block_table_each(region, "reading live blocks", offer_block, &listing))
        return false;
    list_mappings(&listing, region);
    return true;
}
