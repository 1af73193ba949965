// Paths, dominators and holders of seeded random graphs, against searches that take one node away at a time.
#include "analysis/holders/holders.h"

#include <setjmp.h>
#include <stdarg.h>

#include <assert.h>
#include <cmocka.h>

#define NODES 60

struct model {
    uint32_t count, roots;
    bool edges[NODES][NODES];
};

static const struct graph_source no_names;

// Sparse and dense graphs, chains with shortcuts, and edges in any order.
static void build(struct graph *graph, struct model *model, unsigned seed)
{
    *model = (struct model){.count = 10 + (uint32_t)rand_r(&seed) % (NODES - 9),
                            .roots = 1 + (uint32_t)rand_r(&seed) % 5};
    graph_init(graph, &no_names, NULL, NULL);
    for (uint32_t node = 0; node < model->count; node++) {
        scoped_free char *name = xasprintf("n%u", node < model->roots ? node : node % 3);
        if (node < model->roots)
            graph_add_root(graph, (struct variable){.name = name}, RANK_VARIABLE);
        else
            graph_add_object(graph, 16UL * node, 1 + (uint64_t)rand_r(&seed) % 1000,
                             graph_add_type(graph, name, 0));
    }
    assert(model->count > model->roots);
    bool chained = rand_r(&seed) % 2;
    uint32_t objects = model->count - model->roots, extra = (uint32_t)rand_r(&seed) % (3 * model->count);
    for (uint32_t i = chained ? 0 : objects; i < objects + extra; i++) {
        uint32_t to = model->roots + (i < objects ? i : (uint32_t)rand_r(&seed) % objects);
        uint32_t from = i < objects ? to - 1 : (uint32_t)rand_r(&seed) % model->count;
        model->edges[from][to] = true;
        graph_add_edge(graph, from, to, 0);
    }
    assert_true(graph_finish(graph, ERROR_LOGGED));
}

// Fills each node's distance from a root, plus 1; 0 if it is not reached without `absent`.
static void search(const struct model *model, uint32_t absent, uint32_t depths[NODES])
{
    for (uint32_t node = 0; node < model->count; node++)
        depths[node] = node < model->roots && node != absent;
    for (uint32_t depth = 1; depth < model->count; depth++)
        for (uint32_t from = 0; from < model->count; from++)
            for (uint32_t to = 0; depths[from] == depth && to < model->count; to++)
                if (model->edges[from][to] && !depths[to] && to != absent)
                    depths[to] = depth + 1;
}

static uint64_t freed_with(const struct graph *graph, const struct model *model, uint32_t absent)
{
    uint32_t before[NODES] = {0}, after[NODES] = {0};
    search(model, NO_NODE, before);
    search(model, absent, after);
    uint64_t bytes = 0;
    for (uint32_t node = 0; node < model->count; node++)
        bytes += before[node] && !after[node] ? graph_size(graph, node) : 0;
    return bytes;
}

static void check_rows(const struct graph *graph, const struct model *model, const struct holder_list *list)
{
    int64_t total = 0;
    vec_each (row, &list->rows) {
        int64_t inside = 0;
        vec_each (child, &list->rows)
            inside += child->parent == row - list->rows.items ? child->retained_bytes : 0;
        assert_true(inside <= row->retained_bytes);
        total += row->parent == NO_HOLDER ? row->retained_bytes : 0;
        if (row->parent == NO_HOLDER && row->kind == HOLDER_NAMED)
            assert_int_equal(row->retained_bytes,
                             freed_with(graph, model, (uint32_t)strtoul(row->name + 1, NULL, 10)));
    }
    assert_int_equal(total, list->total_bytes);
}

static void retained_sizes_are_what_taking_a_node_away_frees(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 300; seed++) {
        scoped_graph struct graph graph;
        SCOPED(paths_deinit) struct paths paths = {0};
        SCOPED(dominators_deinit) struct dominators tree = {0};
        SCOPED(holder_list_deinit) struct holder_list list = {0};
        struct model model;
        uint32_t depths[NODES] = {0};
        build(&graph, &model, seed);
        assert_true(holders_find(&list, &graph, &paths, &tree, NULL, ERROR_LOGGED));
        search(&model, NO_NODE, depths);
        for (uint32_t node = model.roots; node < model.count; node++) {
            assert_int_equal(graph_find(&graph, 16UL * node), node);
            assert_int_equal(tree.places[node] < tree.reached, depths[node] != 0);
            assert_int_equal(paths.via[node] == NO_NODE ? 0 : depths[paths.via[node]] + 1, depths[node]);
            if (depths[node])
                assert_int_equal(dominators_retained(&tree, tree.places[node]),
                                 freed_with(&graph, &model, node));
        }
        check_rows(&graph, &model, &list);
    }
}

static uint32_t add_held(struct graph *graph, uint32_t holder, uint64_t size, uint32_t flags)
{
    uint32_t node =
        graph_add_object(graph, 16UL * graph_count(graph), size, graph_add_type(graph, "thing", 0));
    graph_add_edge(graph, holder, node, flags);
    return node;
}

static int64_t retained_by(const struct holder_list *list, const char *name)
{
    uint32_t row = holder_list_named(list, name, &(struct nearest){.typed = name});
    return row == NO_HOLDER || !list->rows.items ? 0 : list->rows.items[row].retained_bytes;
}

static void weak_edges_and_stacks_hold_only_what_nothing_else_does(void **state)
{
    (void)state;
    scoped_graph struct graph graph;
    graph_init(&graph, &no_names, NULL, NULL);
    uint32_t frame = graph_add_root(&graph, (struct variable){.name = "frame"}, RANK_STACK);
    uint32_t cache = graph_add_root(&graph, (struct variable){.name = "cache"}, RANK_VARIABLE);
    uint32_t index = graph_add_root(&graph, (struct variable){.name = "index"}, RANK_VARIABLE);
    uint32_t cached = add_held(&graph, cache, 1, 0);
    graph_add_edge(&graph, frame, cached, 0);
    graph_add_edge(&graph, index, cached, EDGE_WEAK);
    graph_add_edge(&graph, index, add_held(&graph, frame, 20, 0), EDGE_WEAK);
    add_held(&graph, index, 300, EDGE_WEAK);
    graph_add_edge(&graph, index, add_held(&graph, cached, 4000, 0), 0);
    add_held(&graph, NO_NODE, 50000, 0);
    SCOPED(paths_deinit) struct paths paths = {0};
    SCOPED(dominators_deinit) struct dominators tree = {0};
    SCOPED(holder_list_deinit) struct holder_list list = {0};
    assert_true(graph_finish(&graph, ERROR_LOGGED) &&
                holders_find(&list, &graph, &paths, &tree, NULL, ERROR_LOGGED));
    assert_int_equal(retained_by(&list, "cache"), 1);
    assert_int_equal(retained_by(&list, "frame"), 20);
    assert_int_equal(retained_by(&list, "index"), 300);
    assert_int_equal(retained_by(&list, "shared by cache, index"), 4000);
    assert_int_equal(retained_by(&list, "(unreachable)"), 50000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(retained_sizes_are_what_taking_a_node_away_frees),
        cmocka_unit_test(weak_edges_and_stacks_hold_only_what_nothing_else_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
