#include "analysis/site_groups.h"

#include "base/progress.h"

#include <string.h>
#include <strings.h>

bool grouping_parse(const char *word, enum grouping *grouping, struct error *err)
{
    static const char *const names[] = {[PER_FUNCTION] = "function",
                                        [PER_FILE] = "file",
                                        [PER_MODULE] = "module",
                                        [PER_LOCATION] = "location"};
    for (enum grouping each = 0; each < COUNT_OF(names); each++) {
        if (strcasecmp(word, names[each]) == 0) {
            *grouping = each;
            return true;
        }
    }
    return error_usage(err, "sites cannot be summed per '%s'", word) ||
           error_remedy(err, "choose function, file, module or location");
}

const char *site_group_name(enum grouping grouping, struct stack *stack)
{
    const struct blame *blame = stack_blame(stack);
    if (grouping == PER_FILE)
        return blame->file ?: "(no file known)";
    if (grouping == PER_MODULE)
        return blame->module ?: blame->script ? "(script)" : "(no module)";
    return grouping == PER_FUNCTION && blame->function ? blame->function : blame->location;
}

static uint64_t key_of(const char *name, const char *kind)
{
    return map_hash(map_hash(0, kind, strlen(kind)), name, strlen(name));
}

static struct site_group *group_of(struct site_groups *groups, const char *name,
                                   const struct site_stats *site)
{
    uint64_t key = key_of(name, site_kind_name(site));
    struct site_group *group = map_get(&groups->by_name, key);
    if (!group) {
        map_put(&groups->by_name, key, group = xmalloc(sizeof *group));
        *group = (struct site_group){.sum = {.mapping = site->mapping, .managed = site->managed},
                                     .name = name,
                                     .largest_bytes = INT64_MIN};
        vec_push(&groups->all, group);
    }
    return group;
}

static void add_site(struct site_group *group, const struct site_stats *site)
{
    struct site_stats *sum = &group->sum;
    sum->id = site->live_bytes > group->largest_bytes ? site->id : sum->id;
    group->largest_bytes = MAX(group->largest_bytes, site->live_bytes);
    sum->live_bytes = checked_add(sum->live_bytes, site->live_bytes);
    sum->live_blocks = checked_add(sum->live_blocks, site->live_blocks);
    sum->growth_bytes_per_s += site->growth_bytes_per_s;
    sum->total_bytes = checked_add(sum->total_bytes, site->total_bytes);
    sum->allocs = checked_add(sum->allocs, site->allocs);
    sum->frees = checked_add(sum->frees, site->frees);
    sum->temporary = checked_add(sum->temporary, site->temporary);
    sum->at_peak_bytes = checked_add(sum->at_peak_bytes, site->at_peak_bytes);
    vec_push(&group->sites, site->id);
}

bool site_groups_find(struct site_groups *groups, const struct stats *stats, enum grouping grouping)
{
    vec_each (site, &stats->sites) {
        if (!progress_step("naming stacks", (uint64_t)(site - stats->sites.items), stats->sites.count))
            return false;
        add_site(group_of(groups, site_group_name(grouping, site->stack), site), site);
    }
    return true;
}

const struct site_group *site_groups_get(const struct site_groups *groups, const char *name, const char *kind)
{
    return map_get(&groups->by_name, key_of(name, kind));
}

void site_groups_deinit(struct site_groups *groups)
{
    vec_each (group, &groups->all) {
        vec_deinit(&(*group)->sites);
        free(*group);
    }
    vec_deinit(&groups->all);
    map_deinit(&groups->by_name);
}
