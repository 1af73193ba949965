#include "runtime/managed_sites.h"

#include "agent/region.h"
#include "base/clock.h"

#define FIRST_ID 2000001
_Static_assert(FIRST_ID > REGION_SITES_MAX, "the agent's sites come first");

void managed_sites_deinit(struct managed_sites *sites)
{
    vec_each (site, &sites->all) {
        stack_deinit(&(*site)->stack);
        free(*site);
    }
    vec_deinit(&sites->all);
    map_deinit(&sites->by_frames);
    notes_deinit(&sites->text);
}

struct managed_site *managed_site_of(struct managed_sites *sites, const frame_list *frames)
{
    scoped_vec frame_list kept = {0};
    uint64_t key = 0;
    vec_each (original, frames) {
        struct frame *frame = vec_push(&kept, *original);
        frame->function = notes_keep(&sites->text, frame->function);
        frame->file = notes_keep(&sites->text, frame->file);
        uint64_t parts[] = {(uintptr_t)frame->function, (uintptr_t)frame->file, frame->line, frame->address};
        key = map_hash(key, parts, sizeof parts);
    }
    struct managed_site *site = map_get(&sites->by_frames, key);
    if (site)
        return site;
    map_put(&sites->by_frames, key, site = xcalloc(1, sizeof *site));
    site->index = sites->all.count;
    site->sum.id = FIRST_ID + (uint32_t)site->index;
    site->stack.frames = kept;
    kept.items = NULL;
    return *vec_push(&sites->all, site);
}

void managed_sites_start_over(struct managed_sites *sites)
{
    uint64_t now_ms = clock_now_ms();
    sites->window = (struct growth_window){{now_ms, now_ms}};
    vec_each (site, &sites->all)
        (*site)->earlier_bytes[0] = (*site)->earlier_bytes[1] = 0;
}

void managed_sites_clear(struct managed_sites *sites)
{
    vec_each (site, &sites->all)
        (*site)->sum = (struct site_stats){.id = (*site)->sum.id};
}

void managed_site_add(struct managed_site *site, const struct backtrace_stats *figures)
{
    struct site_stats *sum = &site->sum;
    sum->allocs = checked_add(sum->allocs, figures->total_count);
    sum->total_bytes = checked_add(sum->total_bytes, figures->total_bytes);
    sum->live_blocks = checked_add(sum->live_blocks, figures->live_count);
    sum->live_bytes = checked_add(sum->live_bytes, figures->live_bytes);
    sum->frees = checked_change(sum->live_blocks, sum->allocs);
}

static struct managed_site *row_of(struct managed_sites *sites, struct managed_site *site, unsigned depth)
{
    if (site->row && site->row_depth == depth)
        return site->row;
    const frame_list *frames = &site->stack.frames;
    scoped_vec frame_list cut = {0};
    size_t kept = depth + (frames->count && frames->items->wrapper);
    for (size_t i = 0; i < frames->count; i++)
        if (i < kept || (!depth && &frames->items[i] == stack_blamed(&site->stack)))
            vec_push(&cut, frames->items[i]);
    site->row_depth = depth;
    return site->row = managed_site_of(sites, &cut);
}

void managed_sites_append(struct managed_sites *sites, unsigned depth, site_stats_list *list)
{
    uint64_t now_ms = clock_now_ms();
    for (size_t i = 0, count = sites->all.count; i < count; i++) {
        struct managed_site *site = sites->all.items[i];
        double growth = growth_measure(&sites->window, now_ms, site->earlier_bytes, site->sum.live_bytes);
        if (!site->sum.allocs)
            continue;
        struct managed_site *row = row_of(sites, site, depth);
        struct site_stats *stats = vec_push(list, site->sum);
        stats->managed = stats->estimated = true;
        stats->temporary = stats->peak_bytes = stats->at_peak_bytes = UNKNOWN;
        stats->mean_life_ms = stats->max_life_ms = NAN;
        stats->growth_bytes_per_s = growth;
        stats->stack = &site->stack;
        stats->row = row == site ? 0 : row->sum.id;
        stats->cut = row == site ? NULL : &row->stack;
    }
    growth_advance(&sites->window, now_ms);
}
