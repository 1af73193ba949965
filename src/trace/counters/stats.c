#include "trace/counters/stats.h"

#include "agent/region.h"
#include "base/map.h"

#include <math.h>

// A site starts with its id, so this compares two sites too.
static int compare_id(const void *id, const void *site)
{
    return COMPARE(*(const uint32_t *)id, ((const struct site_stats *)site)->id);
}

static const struct site_stats *find(const site_stats_list *sites, uint32_t id)
{
    return sites->count ? bsearch(&id, sites->items, sites->count, sizeof *sites->items, compare_id) : NULL;
}

void stats_deinit(struct stats *stats)
{
    vec_deinit(&stats->sites);
    vec_deinit(&stats->parts);
}

const struct site_stats *stats_site(const struct stats *stats, uint32_t id)
{
    const struct site_stats *part = find(&stats->parts, id);
    return find(&stats->sites, part && part->row ? part->row : id);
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
        if (site->managed)
            continue;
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

void site_stats_add(struct site_stats *total, const struct site_stats *site, bool living)
{
    double earlier_life_ms = total->frees ? total->mean_life_ms * (double)total->frees : 0;
    if (site->frees > 0)
        total->mean_life_ms = (earlier_life_ms + site->mean_life_ms * (double)site->frees) /
                              ((double)total->frees + (double)site->frees);
    total->max_life_ms = fmax(total->max_life_ms, site->max_life_ms);
    total->estimated |= site->estimated;
    total->total_bytes = checked_add(total->total_bytes, site->total_bytes);
    total->allocs = checked_add(total->allocs, site->allocs);
    total->frees = checked_add(total->frees, site->frees);
    total->temporary = checked_add(total->temporary, site->temporary);
    if (living) {
        total->live_bytes = checked_add(total->live_bytes, site->live_bytes);
        total->live_blocks = checked_add(total->live_blocks, site->live_blocks);
        total->growth_bytes_per_s += site->growth_bytes_per_s;
    }
}

// The parts' own peaks came at different times, so the row's is only known to be at least this.
static void add_peaks(struct site_stats *row, const struct site_stats *part)
{
    row->peak_sum_bytes = checked_add(row->peak_sum_bytes ?: row->peak_bytes, part->peak_bytes);
    row->at_peak_bytes = checked_add(row->at_peak_bytes, part->at_peak_bytes);
    if (row->peak_bytes != UNKNOWN)
        row->peak_bytes =
            MAX(MAX(row->peak_bytes, part->peak_bytes), MAX(row->at_peak_bytes, row->live_bytes));
}

static bool needs_merging(const site_stats_list *sites)
{
    vec_each (site, sites)
        if (site->row || site->cut)
            return true;
    return false;
}

static void swap_lists(struct stats *stats)
{
    site_stats_list parts = stats->parts;
    stats->parts = stats->sites;
    stats->sites = parts;
}

void stats_merge(struct stats *stats)
{
    if (!needs_merging(&stats->sites))
        return;
    swap_lists(stats);
    SCOPED(map_deinit) struct map positions = {0}; // of the rows, plus 1
    for (uint32_t i = 0; i < stats->parts.count; i++) {
        struct site_stats *part = &stats->parts.items[i], *row = NULL;
        uint32_t id = part->row ?: part->id;
        size_t position = (uintptr_t)map_get(&positions, id);
        if (position) {
            row = &stats->sites.items[position - 1];
            site_stats_add(row, part, true);
            add_peaks(row, part);
        } else {
            row = vec_push(&stats->sites, *part);
            row->id = id;
            row->stack = part->cut ?: part->stack;
            row->next_part = 0;
            map_put(&positions, id, (void *)stats->sites.count);
        }
        part->next_part = row->next_part;
        row->next_part = i + 1;
    }
    vec_sort(&stats->sites, compare_id);
}

void stats_unmerge(struct stats *stats)
{
    if (stats->parts.count)
        swap_lists(stats);
    stats->parts.count = 0;
}

void stats_drop_managed(struct stats *stats)
{
    while (stats->sites.count && stats->sites.items[stats->sites.count - 1].managed)
        stats->sites.count--;
}

const struct site_stats *stats_next_part(const struct stats *stats, const struct site_stats *row,
                                         const struct site_stats *part)
{
    if (!stats->parts.count)
        return part ? NULL : row;
    uint32_t next = (part ?: row)->next_part;
    return next ? &stats->parts.items[next - 1] : NULL;
}
