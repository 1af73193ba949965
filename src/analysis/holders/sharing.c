// Each shared child gets the set of the owners that reach it. A set only grows, and stops once it is too
// large to name, so a subtree is read a few times at most.
#include "analysis/holders/sharing.h"

#include "graph/bits.h"
#include "memory/scan_step.h"

#include <string.h>

#define LOOK_AHEAD 8

struct spread {
    const struct graph *graph;
    const struct dominators *tree;
    share_list *shares; // 0 is the empty set
    struct map by_sharers;
    uint64_t *is_shared, *is_waiting; // by node
    uint32_t *sets;                   // by node
    VEC(uint32_t) waiting;            // nodes whose set has grown
    uint64_t steps;
};

static uint32_t intern(struct spread *spread, struct share share)
{
    uint64_t key = map_hash(share.more, share.sharers, sizeof share.sharers);
    if (!map_get(&spread->by_sharers, key)) {
        map_put(&spread->by_sharers, key, (void *)spread->shares->count);
        vec_push(spread->shares, share);
    }
    return (uint32_t)(uintptr_t)map_get(&spread->by_sharers, key);
}

static void insert(struct share *share, uint32_t sharer)
{
    size_t at = 0;
    while (at < SHARERS_MAX && share->sharers[at] && share->sharers[at] < sharer)
        at++;
    if (at < SHARERS_MAX && share->sharers[at] == sharer)
        return;
    share->more |= share->sharers[SHARERS_MAX - 1] != 0;
    if (!share->more) {
        memmove(share->sharers + at + 1, share->sharers + at, (SHARERS_MAX - 1 - at) * sizeof sharer);
        share->sharers[at] = sharer;
    }
}

static uint32_t unite(struct spread *spread, uint32_t old, uint32_t added)
{
    struct share sum = spread->shares->items[old], other = spread->shares->items[added];
    if (old == added || sum.more)
        return old;
    if (!old || other.more)
        return added;
    for (size_t i = 0; i < SHARERS_MAX && other.sharers[i]; i++)
        insert(&sum, other.sharers[i]);
    return intern(spread, sum);
}

// `set` is 0 for an owner, which stands for itself.
static bool spread_from(struct spread *spread, uint32_t top, uint32_t set)
{
    const struct dominators *tree = spread->tree;
    for (uint32_t place = top, end = tree->ends[top]; place < end; place++) {
        if (++spread->steps % BLOCKS_A_STEP == 0 && !scan_step("finding what is shared", spread->steps, 0))
            return false;
        if (place + LOOK_AHEAD < end)
            __builtin_prefetch(&spread->graph->links.pairs[tree->nodes[place + LOOK_AHEAD]]);
        graph_each_edge (edge, spread->graph, tree->nodes[place]) {
            uint32_t node = edge_target(*edge);
            if (*edge & EDGE_OUTRANKED || !bit_is_set(spread->is_shared, node))
                continue;
            set = set ?: intern(spread, (struct share){.sharers = {top}});
            uint32_t sum = unite(spread, spread->sets[node], set);
            if (sum != spread->sets[node] && !bit_is_set(spread->is_waiting, node)) {
                bit_set(spread->is_waiting, node);
                vec_push(&spread->waiting, node);
            }
            spread->sets[node] = sum;
        }
    }
    return true;
}

static bool spread_all(struct spread *spread, const place_list *owners)
{
    vec_each (owner, owners)
        if (!spread_from(spread, *owner, 0))
            return false;
    while (spread->waiting.count) {
        uint32_t node = spread->waiting.items[--spread->waiting.count];
        bit_clear(spread->is_waiting, node);
        if (!spread_from(spread, spread->tree->places[node], spread->sets[node]))
            return false;
    }
    return true;
}

bool shares_find(share_list *shares, const struct graph *graph, const struct dominators *tree,
                 uint32_t parent, const place_list *owners)
{
    scoped_free uint64_t *is_shared = bits_create(tree->count), *is_waiting = bits_create(tree->count);
    size_t passed = 0, shared = 0;
    dominators_each_child (child, tree, parent) {
        if (passed < owners->count && owners->items[passed] == child) {
            passed++;
        } else {
            bit_set(is_shared, tree->nodes[child]);
            shared++;
        }
    }
    if (!shared)
        return true;
    scoped_free uint32_t *sets = xcalloc(tree->count, sizeof *sets);
    struct spread spread = {.graph = graph,
                            .tree = tree,
                            .shares = shares,
                            .is_shared = is_shared,
                            .is_waiting = is_waiting,
                            .sets = sets};
    vec_push(shares, (struct share){0});
    bool ok = spread_all(&spread, owners);
    map_deinit(&spread.by_sharers);
    vec_deinit(&spread.waiting);
    dominators_each_child (child, tree, parent) {
        if (!bit_is_set(is_shared, tree->nodes[child]))
            continue;
        struct share *share = &shares->items[sets[tree->nodes[child]]];
        vec_push(&share->shared, child);
        share->bytes += dominators_retained(tree, child);
    }
    return ok;
}

void shares_deinit(share_list *shares)
{
    vec_each (share, shares)
        vec_deinit(&share->shared);
    vec_deinit(shares);
}
