#include "graph/paths.h"

#include "graph/bits.h"
#include "memory/scan_step.h"

#include <string.h>

#define LOOK_AHEAD 16

// A tier is all that one rank of roots, or one weak edge, adds.
struct search {
    struct graph *graph;
    struct paths *paths;
    uint64_t *reached, *settled; // `settled` has the earlier tiers
    size_t searched;             // of `order`
    VEC(uint32_t) with_weak;     // the nodes whose weak edges have yet to be looked at
};

static inline void visit(struct search *search, uint32_t from, uint32_t to)
{
    if (bit_is_set(search->reached, to))
        return;
    bit_set(search->reached, to);
    search->paths->via[to] = from;
    search->paths->order.items[search->paths->order.count++] = to;
}

static inline void follow(struct search *search, uint32_t node, uint32_t *edge)
{
    if (bit_is_set(search->settled, edge_target(*edge)))
        *edge |= EDGE_OUTRANKED;
    else
        visit(search, node, edge_target(*edge));
}

static bool search_tier(struct search *search)
{
    const struct paths *paths = search->paths;
    size_t first = search->searched;
    for (size_t next = first; next < paths->order.count; next = ++search->searched) {
        if (next % BLOCKS_A_STEP == 0 && !scan_step("finding paths", next, graph_count(search->graph)))
            return false;
        if (next + LOOK_AHEAD < paths->order.count)
            __builtin_prefetch(&search->graph->links.pairs[paths->order.items[next + LOOK_AHEAD]]);
        uint32_t node = paths->order.items[next], flags = 0;
        graph_each_edge (edge, search->graph, node) {
            flags |= *edge;
            if (!(*edge & EDGE_WEAK))
                follow(search, node, edge);
        }
        if (flags & EDGE_WEAK)
            vec_push(&search->with_weak, node);
    }
    for (size_t i = first; i < search->searched; i++)
        bit_set(search->settled, paths->order.items[i]);
    return true;
}

static bool search_rank(struct search *search, enum root_rank rank)
{
    vec_each (root, &search->graph->roots[rank])
        visit(search, *root, *root);
    return search_tier(search);
}

// The nearest to a root comes first.
static bool search_weak_edges(struct search *search)
{
    for (size_t next = 0; next < search->with_weak.count; next++) {
        uint32_t node = search->with_weak.items[next];
        graph_each_edge (edge, search->graph, node) {
            if (!(*edge & EDGE_WEAK))
                continue;
            follow(search, node, edge);
            if (!search_tier(search))
                return false;
        }
    }
    search->with_weak.count = 0;
    return true;
}

bool paths_find(struct paths *paths, struct graph *graph)
{
    uint32_t count = graph_count(graph);
    *paths =
        (struct paths){.via = large_table_create(count * sizeof *paths->via),
                       .order = {.items = large_table_create(count * sizeof(uint32_t)), .capacity = count}};
    memset(paths->via, 0xff, count * sizeof *paths->via);
    scoped_free uint64_t *reached = bits_create(count), *settled = bits_create(count);
    struct search search = {.graph = graph, .paths = paths, .reached = reached, .settled = settled};
    bool ok = search_rank(&search, RANK_VARIABLE) && search_rank(&search, RANK_STACK) &&
              search_rank(&search, RANK_RUNTIME) && search_weak_edges(&search) &&
              search_rank(&search, RANK_UNSEEN) && search_weak_edges(&search);
    vec_deinit(&search.with_weak);
    return ok;
}

void paths_deinit(struct paths *paths)
{
    free(TAKE(paths->via));
    vec_deinit(&paths->order);
}
