// Many claims become the few rows that a person reads.
#include "analysis/holders/claim.h"

#include "base/units.h"

#include <string.h>

#define ROWS_MAX 200

static void absorb(struct claim *into, struct claim *claim)
{
    vec_each (top, &claim->tops)
        vec_push(&into->tops, *top);
    vec_deinit(&claim->tops);
    into->type = into->type == claim->type ? into->type : NULL;
    into->bytes += claim->bytes;
    claim->bytes = 0;
}

static void merge_names(claim_list *claims)
{
    SCOPED(map_deinit) struct map firsts = {0};
    vec_each (claim, claims) {
        struct claim *first = map_get(&firsts, (uint64_t)claim->name);
        if (first)
            absorb(first, claim);
        else
            map_put(&firsts, (uint64_t)claim->name, claim);
    }
}

struct group {
    uint64_t bytes;
    int64_t merged;
    struct claim *first;
};

// One that has most of its group's bytes keeps its row.
static void merge_groups(claim_list *claims, struct graph *graph)
{
    SCOPED(map_deinit) struct map groups = {0};
    vec_each (claim, claims) {
        if (!claim->group)
            continue;
        if (!map_get(&groups, (uint64_t)claim->group))
            map_put(&groups, (uint64_t)claim->group, xcalloc(1, sizeof(struct group)));
        ((struct group *)map_get(&groups, (uint64_t)claim->group))->bytes += claim->bytes;
    }
    vec_each (claim, claims) {
        struct group *group = claim->group && claim->bytes ? map_get(&groups, (uint64_t)claim->group) : NULL;
        if (!group || claim->bytes > group->bytes / 2)
            continue;
        group->merged++;
        if (group->first)
            absorb(group->first, claim);
        else
            group->first = claim;
    }
    map_each (entry, &groups) {
        scoped_free struct group *group = entry->value;
        if (group->merged < 2)
            continue;
        scoped_free char *name = xasprintf("%s %s", format_count(group->merged).text, group->first->group);
        group->first->name = graph_keep(graph, name);
        group->first->key = group->first->group;
    }
}

static int compare_claims(const void *left, const void *right)
{
    const struct claim *a = left, *b = right;
    return COMPARE(b->bytes, a->bytes) ?: strcmp(a->name, b->name);
}

void claims_sort(claim_list *claims)
{
    vec_sort(claims, compare_claims);
}

void claims_merge(claim_list *claims, struct graph *graph)
{
    merge_names(claims);
    merge_groups(claims, graph);
    claims_sort(claims);
    struct claim other = {.kind = HOLDER_OTHER, .name = "(other holders)"};
    size_t kept = 0;
    vec_each (claim, claims) {
        if (claim->bytes && (kept < ROWS_MAX || claim->kind == HOLDER_UNREACHABLE))
            claims->items[kept++] = *claim;
        else
            absorb(&other, claim);
    }
    claims->count = kept;
    if (other.bytes)
        vec_push(claims, other);
    else
        vec_deinit(&other.tops);
    claims_sort(claims);
}

void claims_deinit(claim_list *claims)
{
    vec_each (claim, claims)
        vec_deinit(&claim->tops);
    vec_deinit(claims);
}

struct claim claim_of_unreached(const struct graph *graph, uint64_t bytes)
{
    return (struct claim){.kind = HOLDER_UNREACHABLE,
                          .name = graph->lacks_edges ? "(holder unknown)" : "(unreachable)",
                          .bytes = bytes};
}
