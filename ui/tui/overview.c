#include "tui/overview.h"

#include "analysis/latest_objects.h"

static bool applies(const struct view *view, struct target *target)
{
    if (view->applies)
        return view->applies(target);
    const char *line = view->panels[0]->command;
    unsigned flags = line ? command_of_line(line)->flags : 0;
    if (flags & OVER_TIME && target_can(target, TARGET_SAVED))
        return false;
    return (target_can(target, TARGET_SITES) || !(flags & NEEDS_COUNTS)) &&
           (target_can(target, TARGET_READABLE) || !(flags & NEEDS_MEMORY)) &&
           ((target_can(target, TARGET_LIVE | TARGET_READABLE)) || !(flags & NEEDS_PROCESS));
}

static int compare_views(const void *left, const void *right)
{
    return COMPARE((*(const struct view *const *)left)->digit ?: 10,
                   (*(const struct view *const *)right)->digit ?: 10);
}

static void list_offers(struct overview *overview, struct target *target)
{
    registry_each (view, views)
        if (applies(*view, target))
            vec_push(&overview->views, *view);
    vec_sort(&overview->views, compare_views);
    registry_each (addon, screen_addons) {
        if ((*addon)->applies && !(*addon)->applies(target))
            continue;
        vec_push(&overview->addons, *addon);
        char *label = (*addon)->label ? (*addon)->label(target) : NULL;
        if (label)
            vec_push(&overview->labels, label);
    }
}

static void read_gauges(struct gauges *gauges, struct target *target)
{
    const struct snapshot *snapshot = &target->snapshot;
    gauges->rss.bytes = snapshot->rss_bytes;
    gauges->rss.count = recent_total(target, SUBJECT_RSS, gauges->rss.values, RECENT_POINTS);
    gauges->live.bytes = snapshot->counted ? snapshot->stats.live_bytes : UNKNOWN;
    gauges->live.count = recent_total(target, SUBJECT_HEAP, gauges->live.values, RECENT_POINTS);
    gauges->rates = recent_rates(target);
    gauges->cgroup = cgroup_usage_of(target);
    gauges->elapsed_ms = snapshot->elapsed_ms;
}

void overview_init(struct overview *overview, struct inspection *inspection, uintptr_t wanted)
{
    *overview = (struct overview){.target_count = inspection->targets.count, .left = inspection->left};
    if (!inspection->targets.count)
        return;
    for (size_t i = 0; i < inspection->targets.count; i++)
        if ((uintptr_t)inspection->targets.items[i] == wanted)
            overview->index = i;
    struct target *target = overview->target = inspection->targets.items[overview->index];
    overview->live = target_can(target, TARGET_LIVE);
    const struct object_source *source = objects_source(target, false);
    overview->managed = (source && source->backtraces) || objects_latest(target)->backtraces_generation;
    overview->saved = target_can(target, TARGET_SAVED);
    overview->incomplete = target->caveats.incomplete;
    overview->snapshot = target->snapshot;
    overview->snapshot.command = xstrdup(target->snapshot.command ?: "");
    overview->snapshot.stats.sites = overview->snapshot.stats.parts = (site_stats_list){0};
    if (target_can(target, TARGET_LIVE) && !target_can(target, TARGET_SITES) &&
        !inspection->options.no_inject)
        overview->refusal = xstrdup(error_text(&target->refusal).text);
    read_gauges(&overview->gauges, target);
    list_offers(overview, target);
}

void overview_deinit(struct overview *overview)
{
    vec_each (label, &overview->labels)
        free(*label);
    vec_deinit(&overview->labels);
    vec_deinit(&overview->views);
    vec_deinit(&overview->addons);
    free(overview->snapshot.command);
    free(overview->refusal);
    *overview = (struct overview){0};
}
