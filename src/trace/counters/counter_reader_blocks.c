// Listing the live blocks.
#include "agent/counting/poisson.h"
#include "trace/config.h"
#include "trace/counters/block_table.h"
#include "trace/counters/counter_reader.h"
#include "trace/counters/counter_reader_state.h"

struct listing {
    const struct counter_reader *counter_reader;
    uint32_t now;
    void (*visit)(void *context, const struct live_block *block);
    void *context;
};

static void offer(const struct listing *listing, struct live_block block, uint32_t born)
{
    const struct known_site *site = site_table_site(&listing->counter_reader->site_table, block.site);
    if (!site)
        return;
    block.weight = 1;
    block.part = site->base;
    block.site = site_rows_find(&listing->counter_reader->rows, site->base).id;
    if (site->kind == SITE_SAMPLED) {
        block.weight =
            (double)poisson_weight(block.size, known_site_sample_bytes(site)).blocks / (1 << WEIGHT_SHIFT);
    }
    block.born = born;
    block.age_ms = (listing->now - MIN(listing->now, born)) * MS_PER_TICK;
    block.counted = born >= CUT_FLOOR(listing->counter_reader->cut);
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
    scoped_free struct mapped_range *ranges = xcalloc(count, sizeof *ranges);
    region_read(region, region->layout.ranges, ranges, count * sizeof *ranges);
    for (const struct mapped_range *range = ranges; range < ranges + count; range++)
        offer(listing,
              (struct live_block){.address = range->start,
                                  .size = range->end - range->start,
                                  .site = range->site,
                                  .mapping = true},
              range->born);
}

bool counter_reader_each_block(struct counter_reader *reader,
                               void (*visit)(void *context, const struct live_block *block), void *context)
{
    const struct region_file *region = &reader->trace->region;
    uint32_t now = reader->ended_ticks ? (uint32_t)(reader->ended_ticks - 1)
                                       : config_ticks(reader->trace->clock_base_ns);
    struct listing listing = {.counter_reader = reader, .now = now, .visit = visit, .context = context};
    if (!block_table_each(region, "reading live blocks", offer_block, &listing))
        return false;
    list_mappings(&listing, region);
    return true;
}
