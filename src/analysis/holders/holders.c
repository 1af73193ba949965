#include "analysis/holders/holders.h"

#include "analysis/holders/rows.h"
#include "analysis/holders/search.h"
#include "base/clock.h"
#include "base/units.h"
#include "inspection/target.h"
#include "proc/own_memory.h"

#include <assert.h>

// Each node goes to the root that its best path starts from. This uses up the paths.
static void add_coarse_rows(struct holder_list *list, struct graph *graph, struct paths *paths)
{
    SCOPED(claims_deinit) claim_list claims = {0};
    uint64_t unreached = (uint64_t)list->total_bytes;
    vec_each (node, &paths->order) {
        uint32_t *via = &paths->via[*node];
        if (*via == *node) {
            const struct variable *root = graph_variable(graph, *node);
            struct claim *claim = vec_push(
                &claims, (struct claim){.name = root->name, .type = root->type, .group = root->group});
            vec_push(&claim->tops, *node);
            *via = (uint32_t)claims.count - 1;
        } else {
            *via = paths->via[*via];
            assert(claims.items);
            claims.items[*via].bytes += graph_size(graph, *node);
            unreached -= graph_size(graph, *node);
        }
    }
    paths_deinit(paths);
    vec_push(&claims, claim_of_unreached(graph, unreached));
    claims_merge(&claims, graph);
    vec_each (claim, &claims)
        rows_add_bare(list, claim, NO_HOLDER);
    list->notes.estimated = true;
    notes_add(&list->notes, "memory is too short to work out what is shared, so each object counts for the "
                            "nearest root that reaches it; from outside the cgroup, the rows would be exact");
}

bool holders_find(struct holder_list *list, struct graph *graph, struct paths *paths, struct dominators *tree,
                  struct counter_reader *reader, struct error *err)
{
    uint64_t count = graph_count(graph);
    if (!own_memory_check(count * PATHS_NODE_BYTES, "the paths through this heap", err))
        return false;
    // What the graph has taken is out of the headroom already, and counts towards the same half of it.
    bool exact =
        own_memory_allows(count * (PATHS_NODE_BYTES + DOMINATORS_NODE_BYTES) +
                          graph->links.spilled.count * sizeof(uint64_t) + own_memory_work_bytes() / 2);
    for (uint32_t node = 0; node < count; node++)
        list->total_bytes += (int64_t)graph_size(graph, node);
    if (!paths_find(paths, graph))
        return error_cancelled(err);
    if (!exact) {
        add_coarse_rows(list, graph, paths);
        return true;
    }
    vec_deinit(&paths->order);
    SCOPED(claims_deinit) claim_list claims = {0};
    return (dominators_find(tree, graph) && claims_find(&claims, graph, paths, tree) &&
            rows_add(list, &claims, graph, paths, tree, reader)) ||
           error_cancelled(err);
}

static void publish_examples(struct holder_list *list, struct graph *graph)
{
    scoped_vec VEC(uint64_t *) ids = {0};
    vec_each (row, &list->rows)
        if (row->example)
            vec_push(&ids, &row->example);
    vec_each (id, &ids)
        **id = graph_id(graph, (uint32_t) * *id - 1);
    graph_publish_ids(graph, ids.items, ids.count);
}

bool holders_of_graph(struct holder_list *list, struct target *target, struct graph *graph, struct error *err)
{
    SCOPED(paths_deinit) struct paths paths = {0};
    SCOPED(dominators_deinit) struct dominators tree = {0};
    target_sample(target); // for the sites that are new
    if (!holders_find(list, graph, &paths, &tree, target->trace ? target->trace->counter_reader : NULL, err))
        return false;
    publish_examples(list, graph);
    vec_each (row, &list->rows)
        if (row->kind == HOLDER_UNREACHABLE && row->retained_bytes > list->total_bytes / NOTED_SHARE)
            notes_add(&list->notes, "no root reaches %s: %s", format_size((double)row->retained_bytes).text,
                      graph->unreached);
    return true;
}

struct reading {
    struct holder_list *list;
    struct target *target;
};

static bool use_graph(struct graph *graph, const struct graph_request *request, struct error *err)
{
    const struct reading *reading = request->context;
    return holders_of_graph(reading->list, reading->target, graph, err);
}

bool holders_read(struct holder_list *list, struct target *target, const struct object_source *source,
                  struct walk_terms terms, struct error *err)
{
    if (!source->read_graph)
        return error_set(err, "`holders` is not available for %s", source->name);
    list->time_ms = clock_wall_ms();
    return source->read_graph(target,
                              &(struct graph_request){.for_holders = true,
                                                      .terms = terms,
                                                      .notes = &list->notes,
                                                      .use = use_graph,
                                                      .context = &(struct reading){list, target}},
                              err);
}
