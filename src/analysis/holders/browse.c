#include "analysis/holders/browse.h"

#include "analysis/holders/holders.h"
#include "base/text.h"
#include "base/units.h"
#include "memory/scan_step.h"
#include "proc/own_memory.h"

#include <string.h>

#define PATH_STEPS_MAX 1000UL
#define PERIOD_MAX 4 // of the types along a chain
#define CHAIN_MIN 12 // links, before they are folded

struct inquiry {
    const struct object_request *request;
    struct object_list *list;
    struct graph *graph;
    size_t referrers;  // as in `struct graph_request`
    bool hides_values; // the user has named no object
    bool (*answer)(struct inquiry *inquiry, struct error *err);
};

// `next` is the node that it points on to, or NO_NODE.
static void add_node(const struct inquiry *inquiry, uint32_t node, uint32_t next)
{
    struct graph *graph = inquiry->graph;
    const struct variable *variable = graph_variable(graph, node);
    struct label label = next == NO_NODE ? (struct label){0} : graph_label(graph, node, next);
    if (variable) {
        object_list_add(inquiry->list,
                        (struct object_row){.type = variable->kind
                                                        ?: variable->root ? "root"
                                                                          : "variable",
                                            .field = *label.field ? label.field : variable->name,
                                            .size_bytes = UNKNOWN});
        return;
    }
    scoped_free char *glimpse =
        graph->source->glimpse && !inquiry->hides_values ? graph->source->glimpse(graph, node) : NULL;
    uint64_t size = graph->source->bare_size ? graph->source->bare_size(graph, node) : 0;
    object_list_add(inquiry->list,
                    (struct object_row){.id = graph_id(graph, node),
                                        .type = graph_type_of(graph, node).name,
                                        .field = *label.field ? label.field : NULL,
                                        .value = glimpse,
                                        .size_bytes = (int64_t)(size ?: graph_size(graph, node))});
}

static void publish_ids(const struct inquiry *inquiry)
{
    scoped_vec VEC(uint64_t *) ids = {0};
    vec_each (row, &inquiry->list->rows)
        if (row->id)
            vec_push(&ids, &row->id);
    graph_publish_ids(inquiry->graph, ids.items, ids.count);
}

static bool use_graph(struct graph *graph, const struct graph_request *request, struct error *err)
{
    struct inquiry *inquiry = request->context;
    inquiry->graph = graph;
    if (!inquiry->answer(inquiry, err))
        return false;
    publish_ids(inquiry);
    return true;
}

static bool inquire(struct target *target, const struct object_source *source, struct inquiry inquiry,
                    struct error *err)
{
    struct graph_request request = {.for_holders = inquiry.request->type,
                                    .object = inquiry.request->type ? 0 : inquiry.request->id,
                                    .referrers = inquiry.referrers,
                                    .terms = inquiry.request->terms,
                                    .notes = &inquiry.list->notes,
                                    .use = use_graph,
                                    .context = &inquiry};
    return source->read_graph(target, &request, err);
}

// VARIABLE_TYPE if no type has the name. The package or module may be left out if that leaves only one.
static uint32_t find_type(const struct graph *graph, const char *name, struct nearest *nearest)
{
    uint32_t shortened = VARIABLE_TYPE, matches = 0;
    for (uint32_t type = VARIABLE_TYPE + 1; type < graph->types.count; type++) {
        const char *full = graph->types.items[type].name;
        if (strcmp(full, name) == 0)
            return type;
        if (text_ends(full, name) && strchr(".$:", full[strlen(full) - strlen(name) - 1]) && !matches++)
            shortened = type;
        nearest_offer(nearest, full);
    }
    return matches == 1 ? shortened : VARIABLE_TYPE;
}

static int compare_sizes(const void *left, const void *right, void *graph)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return COMPARE(graph_size(graph, b), graph_size(graph, a)) ?: COMPARE(a, b);
}

static bool list_instances(struct inquiry *inquiry, struct error *err)
{
    struct graph *graph = inquiry->graph;
    const struct object_request *request = inquiry->request;
    struct nearest nearest = {.typed = request->type};
    uint32_t type = find_type(graph, request->type, &nearest);
    if (type == VARIABLE_TYPE)
        return error_set(err, "no object is a '%s'", request->type) ||
               error_remedy(err, "did you mean %s? `types` lists them all", nearest.best ?: "another");
    scoped_vec VEC(uint32_t) nodes = {0};
    for (uint32_t node = 0; node < graph_count(graph); node++)
        if (graph_type(graph, node) == type)
            vec_push(&nodes, node);
    if (request->largest && nodes.count)
        qsort_r(nodes.items, nodes.count, sizeof *nodes.items, compare_sizes, graph);
    inquiry->list->total = nodes.count;
    for (size_t i = 0; i < MIN(nodes.count, request->limit); i++) {
        if (!scan_step("listing objects", i, nodes.count))
            return error_cancelled(err);
        add_node(inquiry, nodes.items[i], NO_NODE);
    }
    return true;
}

bool graph_instances(struct target *target, const struct object_source *source,
                     const struct object_request *request, struct object_list *list, struct error *err)
{
    return inquire(target, source,
                   (struct inquiry){.request = request, .list = list, .answer = list_instances}, err);
}

static bool find_object(const struct inquiry *inquiry, uint32_t *node, struct error *err)
{
    uint64_t id = inquiry->request->id;
    *node = inquiry->graph->source->find ? inquiry->graph->source->find(inquiry->graph, id)
                                         : graph_find(inquiry->graph, id);
    return *node != NO_NODE ||
           error_set(err,
                     inquiry->graph->blocks ? "%#lx is in no block that is in use"
                                            : "%#lx is no living object",
                     id) ||
           error_remedy(err, "`instances TYPE` lists some that are");
}

static void note_unreached(const struct inquiry *inquiry, const char *finding)
{
    notes_add(&inquiry->list->notes, "%s this %s: %s", finding, inquiry->graph->blocks ? "block" : "object",
              inquiry->graph->unreached);
}

static void add_referrers(struct inquiry *inquiry, uint32_t sought, bool variables)
{
    struct graph *graph = inquiry->graph;
    for (uint32_t node = variables ? graph->block_count : 0; node < graph_count(graph); node++)
        if (graph_has_edge(graph, node, sought) && (graph_variable(graph, node) != NULL) == variables &&
            inquiry->list->total++ < inquiry->request->limit)
            add_node(inquiry, node, sought);
}

static bool list_referrers(struct inquiry *inquiry, struct error *err)
{
    uint32_t node = 0;
    if (!find_object(inquiry, &node, err))
        return false;
    add_referrers(inquiry, node, true);
    add_referrers(inquiry, node, false);
    if (!inquiry->list->total)
        note_unreached(inquiry, "nothing points to");
    return true;
}

bool graph_referrers(struct target *target, const struct object_source *source,
                     const struct object_request *request, struct object_list *list, struct error *err)
{
    return inquire(
        target, source,
        (struct inquiry){
            .request = request, .list = list, .referrers = request->limit, .answer = list_referrers},
        err);
}

// How many of the steps from `types` on repeat the `period` steps that they start with.
static size_t chain_length(const uint32_t *types, size_t count, size_t period)
{
    size_t length = period;
    while (length < count && types[length] == types[length - period])
        length++;
    return length;
}

// Of a chain it shows the first and last links; of a path that is still too long, both ends.
static void add_steps(const struct inquiry *inquiry, const uint32_t *nodes, const uint32_t *types,
                      size_t count)
{
    size_t half = MAX(MIN(inquiry->request->limit, PATH_STEPS_MAX), 4) / 2, folded = 0;
    for (size_t step = 0, fold_at = SIZE_MAX, fold_end = 0; step < count; step++) {
        for (size_t period = 1; period <= PERIOD_MAX && step >= fold_end; period++) {
            size_t length = chain_length(types + step, count - step, period);
            if (length >= CHAIN_MIN * period && length <= count - step) {
                fold_at = step + period;
                fold_end = step + length - period;
            }
        }
        if (inquiry->list->rows.count >= half && count - step > half) {
            fold_at = step;
            fold_end = MAX(fold_end, count - half);
        }
        if (step == fold_at) {
            object_list_add(
                inquiry->list,
                (struct object_row){.type = "...",
                                    .field = notes_format(&inquiry->list->notes, "%s more steps",
                                                          format_count((int64_t)(fold_end - step)).text),
                                    .size_bytes = UNKNOWN});
            folded += fold_end - step;
            step = fold_end;
        }
        add_node(inquiry, nodes[step], step + 1 < count ? nodes[step + 1] : NO_NODE);
    }
    if (folded)
        notes_add(&inquiry->list->notes, "%zu steps in the middle of the path are left out", folded);
}

static void add_path(const struct inquiry *inquiry, const struct paths *paths, uint32_t node)
{
    struct graph *graph = inquiry->graph;
    if (paths->via[node] == NO_NODE) {
        note_unreached(inquiry, "no root reaches");
        return;
    }
    size_t count = 1;
    for (uint32_t at = node; paths->via[at] != at; at = paths->via[at])
        count++;
    scoped_free uint32_t *nodes = xcalloc(count, sizeof *nodes), *types = xcalloc(count, sizeof *types);
    for (size_t step = count; step--; node = paths->via[node])
        nodes[step] = node;
    // The type of a block takes a read, so a very long path gets them only near its ends.
    for (size_t step = 0; step < count; step++)
        types[step] = graph->blocks && step > PATH_STEPS_MAX && count - step > PATH_STEPS_MAX
                          ? types[step - PERIOD_MAX * (PERIOD_MAX - 1UL)]
                          : graph_type(graph, nodes[step]);
    add_steps(inquiry, nodes, types, count);
}

static bool find_path(struct inquiry *inquiry, struct error *err)
{
    SCOPED(paths_deinit) struct paths paths = {0};
    uint32_t node = 0;
    if (!find_object(inquiry, &node, err) ||
        !own_memory_check((uint64_t)graph_count(inquiry->graph) * PATHS_NODE_BYTES,
                          "the paths through this heap", err))
        return false;
    if (!paths_find(&paths, inquiry->graph))
        return error_cancelled(err);
    add_path(inquiry, &paths, node);
    return true;
}

static uint32_t largest_instance(struct graph *graph, const struct dominators *tree, uint32_t type)
{
    uint32_t largest = NO_NODE;
    uint64_t most = 0;
    for (uint32_t node = 0; node < graph_count(graph); node++) {
        uint32_t place = tree->places[node];
        uint64_t rating = 2 * dominators_retained(tree, place) + (place < tree->reached ? 1ULL << 63 : 1);
        if (rating > most && graph_type(graph, node) == type) {
            largest = node;
            most = rating;
        }
    }
    return largest;
}

// A holder's own name or id comes before a type, and that before a row inside a holder.
static uint32_t choose_object(const struct inquiry *inquiry, const struct holder_list *holders,
                              const struct dominators *tree, struct nearest *nearest)
{
    const struct object_request *request = inquiry->request;
    uint32_t row = holder_list_named(holders, request->type, nearest), type = VARIABLE_TYPE;
    if (request->id)
        row = holder_list_find(holders, request->id);
    else if (row == NO_HOLDER || holders->rows.items[row].parent != NO_HOLDER)
        type = find_type(inquiry->graph, request->type, nearest);
    if (type != VARIABLE_TYPE)
        return largest_instance(inquiry->graph, tree, type);
    return row == NO_HOLDER ? NO_NODE : (uint32_t)holders->rows.items[row].example - 1;
}

static bool find_largest_path(struct inquiry *inquiry, struct error *err)
{
    SCOPED(holder_list_deinit) struct holder_list holders = {0};
    SCOPED(paths_deinit) struct paths paths = {0};
    SCOPED(dominators_deinit) struct dominators tree = {0};
    if (!holders_find(&holders, inquiry->graph, &paths, &tree, NULL, err))
        return false;
    if (!tree.count)
        return error_set(err, "memory is too short to find the object that retains most") ||
               error_remedy(err, "give `roots` an ID from `instances`, or run meminspect outside the cgroup");
    struct nearest nearest = {.typed = inquiry->request->type};
    uint32_t node = choose_object(inquiry, &holders, &tree, &nearest);
    if (node == NO_NODE)
        return error_usage(err, "'%s' is no object's ID, and no type or holder", nearest.typed) ||
               (nearest_is_close(&nearest)
                    ? error_remedy(err, "did you mean %s?", nearest.best)
                    : error_remedy(err, "`holders`, `types` and `instances TYPE` list them"));
    add_path(inquiry, &paths, node);
    notes_add(&inquiry->list->notes, "this %s retains most: %s", graph_type_of(inquiry->graph, node).name,
              format_size((double)dominators_retained(&tree, tree.places[node])).text);
    return true;
}

bool graph_roots(struct target *target, const struct object_source *source,
                 const struct object_request *request, struct object_list *list, struct error *err)
{
    return inquire(target, source,
                   (struct inquiry){.request = request,
                                    .list = list,
                                    .hides_values = request->type,
                                    .answer = request->type ? find_largest_path : find_path},
                   err);
}
