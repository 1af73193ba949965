#include "inspection/sum.h"

#include "base/checked.h"

#include <assert.h>
#include <math.h>
#include <string.h>

struct summed_site {
    struct site_stats retired; // its id and its kind hold in any case
    struct stack copy;         // for when no process that has the stack is left
    size_t row;                // in the sum being made, plus 1
};

static struct {
    struct target *target;
    struct map sites; // by the stack's identity
    VEC(char *) strings;
    int64_t retired_dropped;
} sum;

static const struct target_type sum_type = {.description = "a sum of processes"};

static struct summed_site *summed(const struct site_stats *site)
{
    uint64_t key = stack_identity(site->stack) + site_kind_number(site);
    struct summed_site *entry = map_get(&sum.sites, key);
    if (!entry) {
        map_put(&sum.sites, key, entry = xcalloc(1, sizeof *entry));
        entry->retired = (struct site_stats){.id = (uint32_t)sum.sites.count,
                                             .mapping = site->mapping,
                                             .managed = site->managed,
                                             .stack = &entry->copy,
                                             .mean_life_ms = NAN,
                                             .max_life_ms = NAN};
    }
    return entry;
}

// What an ended process held is live no more. Peaks came at different times, so their sums are upper bounds.
static void add(struct site_stats *total, const struct site_stats *site, bool living)
{
    site_stats_add(total, site, living);
    total->peak_bytes = checked_add(total->peak_bytes, site->peak_bytes);
    total->at_peak_bytes = checked_add(total->at_peak_bytes, site->at_peak_bytes);
}

static const char *keep(const char *text)
{
    return text ? *vec_push(&sum.strings, xstrdup(text)) : NULL;
}

void sum_reset(struct inspection *inspection)
{
    vec_each (target, &inspection->targets) {
        struct stats *stats = &(*target)->snapshot.stats;
        if (*(*target)->snapshot.ended) {
            stats_deinit(stats);
            *stats = (struct stats){.resets = stats->resets + 1};
        }
    }
    sum.retired_dropped = 0;
    map_each (slot, &sum.sites) {
        struct site_stats *retired = &((struct summed_site *)slot->value)->retired;
        *retired = (struct site_stats){.id = retired->id,
                                       .mapping = retired->mapping,
                                       .managed = retired->managed,
                                       .stack = retired->stack,
                                       .mean_life_ms = NAN,
                                       .max_life_ms = NAN};
    }
}

void sum_retire(struct target *target)
{
    sum.retired_dropped = checked_add(sum.retired_dropped, target->snapshot.stats.dropped);
    vec_each (site, &target->snapshot.stats.sites) {
        struct summed_site *entry = summed(site);
        add(&entry->retired, site, false);
        if (entry->copy.frames.count)
            continue;
        stack_borrow(site->stack);
        vec_each (frame, stack_frames(site->stack)) {
            struct frame *copy = vec_push(&entry->copy.frames, *frame);
            copy->function = keep(frame->function);
            copy->file = keep(frame->file);
            copy->module = keep(frame->module);
            copy->build_id = keep(frame->build_id);
        }
    }
}

static int compare_ids(const void *left, const void *right)
{
    return COMPARE(((const struct site_stats *)left)->id, ((const struct site_stats *)right)->id);
}

static void add_sampling(struct sampling_stats *total, const struct sampling_stats *sampling)
{
    total->bytes = MAX(total->bytes, sampling->bytes);
    total->automatic |= sampling->automatic;
    total->cost_percent += sampling->cost_percent;
    total->exact_cost_percent += sampling->exact_cost_percent;
}

static void add_target(struct snapshot *total, const struct snapshot *snapshot, bool living)
{
    struct stats *stats = &total->stats;
    total->depth = MAX(total->depth, snapshot->depth);
    total->counted |= snapshot->counted;
    total->profiled |= snapshot->profiled;
    total->time_ms = MAX(total->time_ms, snapshot->time_ms);
    stats->dropped = checked_add(stats->dropped, snapshot->stats.dropped);
    stats->estimated |= snapshot->stats.estimated;
    if (living)
        add_sampling(&stats->sampling, &snapshot->stats.sampling);
    stats->shortages |= snapshot->stats.shortages;
    if (snapshot->stats.doubt && snapshot->stats.doubted_bytes > stats->doubted_bytes) {
        stats->doubt = snapshot->stats.doubt;
        stats->doubted_bytes = snapshot->stats.doubted_bytes;
    }
    vec_each (site, &snapshot->stats.sites) {
        struct summed_site *entry = summed(site);
        if (!entry->row) {
            vec_push(&stats->sites, entry->retired);
            entry->row = stats->sites.count;
        }
        assert(stats->sites.items);
        struct site_stats *row = &stats->sites.items[entry->row - 1];
        const struct site_stats *oldest = site->lineage ? stats_site(&snapshot->stats, site->lineage) : NULL;
        row->stack = site->stack;
        row->superseded |= site->superseded;
        row->lineage = oldest ? summed(oldest)->retired.id : row->lineage;
        add(row, site, living);
    }
}

struct target *sum_targets(struct inspection *inspection, bool stale)
{
    sum.target = sum.target ?: target_create(&sum_type, 0, NULL);
    struct snapshot *total = &sum.target->snapshot;
    bool any_running = false;
    vec_each (target, &inspection->targets) {
        if (!stale)
            target_sample(*target);
        any_running |= !*(*target)->snapshot.ended;
    }
    snapshot_deinit(total);
    // Resident sizes do not add up, since forks share pages; nor do peaks, which came at different times.
    *total = (struct snapshot){.command = xstrdup("all processes"),
                               .rss_bytes = UNKNOWN,
                               .vsz_bytes = UNKNOWN,
                               .stats = {.peak_bytes = UNKNOWN, .dropped = sum.retired_dropped}};
    sum.target->inspection = inspection;
    sum.target->options = &inspection->options;
    map_each (slot, &sum.sites) {
        struct summed_site *entry = slot->value;
        entry->row = 0;
        if (entry->retired.allocs) {
            vec_push(&total->stats.sites, entry->retired);
            entry->row = total->stats.sites.count;
        }
    }
    // Once all have ended, what each held at its end is what there is to see.
    vec_each (target, &inspection->targets)
        add_target(total, &(*target)->snapshot, !any_running || !*(*target)->snapshot.ended);
    vec_sort(&total->stats.sites, compare_ids);
    stats_add_up(&total->stats);
    return sum.target;
}

static void stop(struct inspection *inspection)
{
    (void)inspection;
    map_each (slot, &sum.sites) {
        stack_deinit(&((struct summed_site *)slot->value)->copy);
        free(slot->value);
    }
    vec_each (string, &sum.strings)
        free(*string);
    vec_deinit(&sum.strings);
    map_deinit(&sum.sites);
    if (sum.target)
        target_destroy(sum.target);
    memset(&sum, 0, sizeof sum);
}

static const struct extension summing = {.stage = STAGE_TARGETS, .stop = stop};
REGISTER(extensions, summing);
