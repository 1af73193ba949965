#include "graph/paths.h"

#include "graph/bits.h"
#include "memory/scan_step.h"

#include <string.h>

#define LOOK_AHEAD 16

struct search {
    struct graph *graph;
    struct paths *paths;
    uint8_t *ranks;          // of the root that reached each node, plus 1; 0 until one has
    size_t searched;         // of `order`
    VEC(uint32_t) with_weak; // the nodes whose weak edges have yet to be looked at
};

static inline void visit(struct search *search, uint32_t from, uint32_t to, uint8_t rank)
{
    search->ranks[to] = rank;
    search->paths->via[to] = from;
    search->paths->order.items[search->paths->order.count++] = to;
}

// Goes on from the nodes that were visited last, which are all of one rank.
static bool search_strong_edges(struct search *search, uint8_t rank)
{
    const struct paths *paths = search->paths;
    for (size_t next = search->searched; next < paths->order.count; next = ++search->searched) {
        if (next % BLOCKS_A_STEP == 0 && !scan_step("finding paths", next, graph_count(search->graph)))
            return false;
        if (next + LOOK_AHEAD < paths->order.count)
            __builtin_prefetch(&search->graph->links.pairs[paths->order.items[next + LOOK_AHEAD]]);
        uint32_t node = paths->order.items[next], flags = 0;
        graph_each_edge (edge, search->graph, node) {
            flags |= *edge;
            if (*edge & EDGE_WEAK)
                continue;
            if (!search->ranks[edge_target(*edge)])
                visit(search, node, edge_target(*edge), rank);
            else if (search->ranks[edge_target(*edge)] < rank)
                *edge |= EDGE_OUTRANKED;
        }
        if (flags & EDGE_WEAK)
            vec_push(&search->with_weak, node);
    }
    return true;
}

static bool search_rank(struct search *search, enum root_rank rank)
{
    vec_each (root, &search->graph->roots[rank])
        visit(search, *root, *root, (uint8_t)(rank + 1));
    return search_strong_edges(search, (uint8_t)(rank + 1));
}

// One at a time, and the nearest to a root first.
static bool search_weak_edges(struct search *search)
{
    for (size_t next = 0; next < search->with_weak.count; next++) {
        uint32_t node = search->with_weak.items[next];
        graph_each_edge (edge, search->graph, node) {
            if (!(*edge & EDGE_WEAK))
                continue;
            if (search->ranks[edge_target(*edge)]) {
                *edge |= EDGE_OUTRANKED;
                continue;
            }
            visit(search, node, edge_target(*edge), search->ranks[node]);
            if (!search_strong_edges(search, search->ranks[node]))
                return false;
        }
    }
    search->with_weak.count = 0;
    return true;
}

static bool search_guesses(struct search *search)
{
    struct paths *paths = search->paths;
    size_t sure = paths->order.count;
    if (!search_weak_edges(search))
        return false;
    paths->guessed = search->graph->source->guessed_size ? bits_create(graph_count(search->graph)) : NULL;
    for (size_t i = sure; paths->guessed && i < paths->order.count; i++)
        bit_set(paths->guessed, paths->order.items[i]);
    return true;
}

bool paths_find(struct paths *paths, struct graph *graph)
{
    uint32_t count = graph_count(graph);
    *paths =
        (struct paths){.via = large_table_create(count * sizeof *paths->via),
                       .order = {.items = large_table_create(count * sizeof(uint32_t)), .capacity = count}};
    memset(paths->via, 0xff, count * sizeof *paths->via);
    scoped_free uint8_t *ranks = large_table_create(count);
    struct search search = {.graph = graph, .paths = paths, .ranks = ranks};
    bool ok = search_rank(&search, RANK_VARIABLE) && search_rank(&search, RANK_STACK) &&
              search_rank(&search, RANK_RUNTIME) && search_guesses(&search) &&
              search_rank(&search, RANK_UNSEEN) && search_weak_edges(&search);
    vec_deinit(&search.with_weak);
    return ok;
}

void paths_deinit(struct paths *paths)
{
    free(TAKE(paths->via));
    free(TAKE(paths->guessed));
    vec_deinit(&paths->order);
}
