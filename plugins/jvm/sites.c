#include "jvm/sites.h"

#include "base/clock.h"
#include "symbols/recursion.h"
#include "trace/counters/growth.h"

#include <math.h>

#define FIRST_ID 2000001
_Static_assert(FIRST_ID > REGION_SITES_MAX, "the agent's sites come first");

struct java_site {
    struct stack stack;
    struct site_stats sum; // in the latest snapshot
    int64_t earlier_bytes[2];
    struct java_site *row; // that shows it at `row_depth`; NULL until that is known
    unsigned row_depth;
};

struct java_sites {
    VEC(struct java_site *) all;
    struct map by_frames;
    struct notes text;
    struct growth_window window;
    unsigned starts; // the sampler's
};

static void deinit_sites(void *slot)
{
    struct java_sites *sites = slot;
    vec_each (site, &sites->all) {
        stack_deinit(&(*site)->stack);
        free(*site);
    }
    vec_deinit(&sites->all);
    map_deinit(&sites->by_frames);
    notes_deinit(&sites->text);
}

static const struct slot_type sites_slot = {.size = sizeof(struct java_sites), .deinit = deinit_sites};

// The text of the frames must be in `sites->text`.
static struct java_site *site_of(struct java_sites *sites, const frame_list *frames)
{
    uint64_t key = 0;
    vec_each (frame, frames) {
        uint64_t parts[] = {(uintptr_t)frame->function, (uintptr_t)frame->file, frame->line};
        key = map_hash(key, parts, sizeof parts);
    }
    struct java_site *site = map_get(&sites->by_frames, key);
    if (site)
        return site;
    map_put(&sites->by_frames, key, site = xcalloc(1, sizeof *site));
    site->sum.id = FIRST_ID + (uint32_t)sites->all.count;
    vec_each (frame, frames)
        vec_push(&site->stack.frames, *frame);
    return *vec_push(&sites->all, site);
}

static struct java_site *site_of_sampled(struct java_sites *sites, const struct sampled_site *sampled)
{
    scoped_vec frame_list frames = {0};
    vec_push(&frames, (struct frame){.function = notes_format(&sites->text, "new %s", sampled->type),
                                     .wrapper = true});
    vec_each (frame, &sampled->frames) {
        struct frame *kept = vec_push(&frames, *frame);
        kept->function = notes_keep(&sites->text, frame->function);
        kept->file = notes_keep(&sites->text, frame->file);
    }
    recursion_fold_frames(&frames);
    return site_of(sites, &frames);
}

// The type's frame is beside the `depth` others; at depth 0 the one other is the frame to blame.
static struct java_site *row_of(struct java_sites *sites, struct java_site *site, unsigned depth)
{
    if (site->row && site->row_depth == depth)
        return site->row;
    const frame_list *frames = &site->stack.frames;
    scoped_vec frame_list cut = {0};
    for (size_t i = 0; i < frames->count; i++)
        if (i <= depth || (!depth && &frames->items[i] == stack_blamed(&site->stack)))
            vec_push(&cut, frames->items[i]);
    site->row_depth = depth;
    return site->row = site_of(sites, &cut);
}

static void add_figures(struct site_stats *sum, const struct backtrace_stats *figures)
{
    sum->allocs = checked_add(sum->allocs, figures->total_count);
    sum->total_bytes = checked_add(sum->total_bytes, figures->total_bytes);
    sum->live_blocks = checked_add(sum->live_blocks, figures->live_count);
    sum->live_bytes = checked_add(sum->live_bytes, figures->live_bytes);
    sum->frees = checked_change(sum->live_blocks, sum->allocs);
}

static void start_over(struct java_sites *sites, uint64_t now_ms)
{
    sites->window = (struct growth_window){{now_ms, now_ms}};
    vec_each (site, &sites->all)
        (*site)->earlier_bytes[0] = (*site)->earlier_bytes[1] = 0;
}

static void add_up(struct java_sites *sites, struct sampler *sampler)
{
    vec_each (site, &sites->all)
        (*site)->sum = (struct site_stats){.id = (*site)->sum.id};
    vec_each (sampled, &sampler->sites) {
        struct backtrace_stats figures = sampled_site_figures(sampled);
        sampled->site = sampled->site ?: site_of_sampled(sites, sampled);
        add_figures(&sampled->site->sum, &figures);
    }
}

void java_sites_add(struct target *target, struct sampler *sampler, site_stats_list *list)
{
    struct java_sites *sites = target_slot(target, &sites_slot);
    uint64_t now_ms = clock_now_ms();
    if (sites->starts != sampler->starts)
        start_over(sites, now_ms);
    sites->starts = sampler->starts;
    add_up(sites, sampler);
    for (size_t i = 0, count = sites->all.count; i < count; i++) {
        struct java_site *site = sites->all.items[i];
        double growth = growth_measure(&sites->window, now_ms, site->earlier_bytes, site->sum.live_bytes);
        if (!site->sum.allocs)
            continue;
        struct java_site *row = row_of(sites, site, sampler->depth);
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
