// Sites, summed by something that their blamed frames have in common.
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "trace/counters/stats.h"

enum grouping {
    PER_FUNCTION,
    PER_FILE,
    PER_MODULE,
    PER_LOCATION,
};

struct site_group {
    struct site_stats sum; // with the id of its largest site
    int64_t largest_bytes;
    const char *name; // lasts as long as the stacks
    VEC(uint32_t) sites;
};

struct site_groups {
    VEC(struct site_group *) all;
    struct map by_name;
};

bool grouping_parse(const char *word, enum grouping *grouping, struct error *err);
const char *site_group_name(enum grouping grouping, struct stack *stack);
// `groups` is zero-initialised. Sites of different kinds are never in one group. False if it was cancelled.
bool site_groups_find(struct site_groups *groups, const struct stats *stats, enum grouping grouping);
// `kind` is from site_kind_name(). NULL if there is none.
const struct site_group *site_groups_get(const struct site_groups *groups, const char *name,
                                         const char *kind);
void site_groups_deinit(struct site_groups *groups);
