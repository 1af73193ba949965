#include "trace/counters/stats.h"

#include "agent/region.h"

static int compare_id(const void *id, const void *site)
{
    return COMPARE(*(const uint32_t *)id, ((const struct site_stats *)site)->id);
}

const struct site_stats *stats_site(const struct stats *stats, uint32_t id)
{
    if (!stats->sites.count)
        return NULL;
    return bsearch(&id, stats->sites.items, stats->sites.count, sizeof(struct site_stats), compare_id);
}

// It wraps where the figures are noise.
static void add(int64_t *total, int64_t value)
{
    *total = (int64_t)((uint64_t)*total + (uint64_t)value);
}

void stats_add_up(struct stats *stats)
{
    stats->live_bytes = stats->live_blocks = stats->total_bytes = 0;
    stats->allocs = stats->frees = stats->mmap_bytes = 0;
    vec_each (site, &stats->sites) {
        stats->estimated |= site->estimated;
        if (site->mapping) {
            add(&stats->mmap_bytes, site->live_bytes);
            continue;
        }
        add(&stats->live_bytes, site->live_bytes);
        add(&stats->live_blocks, site->live_blocks);
        add(&stats->total_bytes, site->total_bytes);
        add(&stats->allocs, site->allocs);
        add(&stats->frees, site->frees);
    }
}

bool stats_are_incomplete(const struct stats *stats)
{
    return stats->dropped || stats->shortages & ~SHORTAGE_THINNED || stats->doubt;
}
