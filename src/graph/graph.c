#include "graph/graph.h"

#include <string.h>
#include <sys/param.h>

#define INDEX_SLOTS_MIN 1024UL

void graph_init(struct graph *graph, const struct graph_source *source, void *state,
                const struct blocks *blocks)
{
    *graph = (struct graph){
        .source = source, .state = state, .blocks = blocks, .block_count = blocks ? blocks_count(blocks) : 0};
    graph->full = graph->block_count >= GRAPH_NODES_MAX;
    graph->unreached = "it waits to be collected";
    links_init(&graph->links, graph->block_count);
    large_table_reserve(&graph->nodes);
    vec_push(&graph->types, (struct node_type){.name = "variable"});
}

void graph_deinit(struct graph *graph)
{
    vec_deinit(&graph->nodes);
    vec_deinit(&graph->types);
    vec_deinit(&graph->variables);
    for (size_t rank = 0; rank < ROOT_RANKS; rank++)
        vec_deinit(&graph->roots[rank]);
    links_deinit(&graph->links);
    vec_deinit(&graph->late);
    free(TAKE(graph->index));
    strings_deinit(&graph->strings);
    map_deinit(&graph->type_numbers);
}

const char *graph_keep(struct graph *graph, const char *text)
{
    return strings_keep(&graph->strings, text);
}

uint32_t graph_add_type(struct graph *graph, const char *name, unsigned flags)
{
    name = graph_keep(graph, name);
    uint32_t number = (uint32_t)(uintptr_t)map_get(&graph->type_numbers, (uint64_t)name);
    if (number)
        return number;
    if (graph->types.count == TYPES_MAX)
        graph->full = true;
    else
        vec_push(&graph->types, (struct node_type){name, flags});
    map_put(&graph->type_numbers, (uint64_t)name, (void *)(graph->types.count - 1));
    return (uint32_t)graph->types.count - 1;
}

uint32_t graph_add_object(struct graph *graph, uint64_t id, uint64_t size, uint32_t type)
{
    graph->full |= graph_count(graph) >= GRAPH_NODES_MAX;
    if (graph->full)
        return NO_NODE;
    vec_push(&graph->nodes, (struct graph_node){.id = id,
                                                .size = MIN(size, NODE_SIZE_MAX) & NODE_SIZE_MAX,
                                                .type = type & (TYPES_MAX - 1)});
    links_grow(&graph->links);
    return graph_count(graph) - 1;
}

uint32_t graph_add_variable(struct graph *graph, struct variable variable)
{
    variable.name = graph_keep(graph, variable.name);
    variable.type = graph_keep(graph, variable.type);
    variable.kind = graph_keep(graph, variable.kind);
    variable.group = graph_keep(graph, variable.group);
    vec_push(&graph->variables, variable);
    return graph_add_object(graph, graph->variables.count - 1, 0, VARIABLE_TYPE);
}

uint32_t graph_add_root(struct graph *graph, struct variable variable, enum root_rank rank)
{
    variable.root = true;
    uint32_t node = graph_add_variable(graph, variable);
    if (node != NO_NODE)
        vec_push(&graph->roots[rank], node);
    return node;
}

void graph_add_edge(struct graph *graph, uint32_t from, uint32_t to, uint32_t flags)
{
    if (from == NO_NODE || to == NO_NODE || from == to)
        return;
    if (links_can_add(&graph->links, from))
        links_add(&graph->links, from, (to + 1) | flags);
    else
        vec_push(&graph->late, (uint64_t)from << 32 | (to + 1) | flags);
}

static int compare_late(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

bool graph_finish(struct graph *graph, struct error *err)
{
    vec_sort(&graph->late, compare_late);
    vec_each (edge, &graph->late) {
        uint32_t from = (uint32_t)(*edge >> 32);
        if (!links_can_add(&graph->links, from))
            links_reopen(&graph->links, from);
        links_add(&graph->links, from, (uint32_t)*edge);
    }
    vec_deinit(&graph->late);
    return (!graph->full && !links_are_full(&graph->links)) ||
           error_set(err, "the heap has more than 500 million objects, or 2 billion references");
}

// The slot that holds the node with this id, or the empty one where it belongs.
static uint32_t *slot_of(const struct graph *graph, uint64_t id)
{
    // Objects that lie together are mostly met together, so those of one 512-byte stretch get nearby slots.
    size_t slot = ((id >> 9) * 0x9e3779b97f4a7c15 >> 32) + (id >> 4 & 31) + (id & 15) * 32;
    for (;; slot++) {
        uint32_t *entry = &graph->index[slot & (graph->index_slots - 1)];
        if (!*entry || graph_node(graph, *entry - 1)->id == id)
            return entry;
    }
}

static void update_index(struct graph *graph)
{
    if (2 * graph->nodes.count >= graph->index_slots) {
        graph->index_slots = MAX(graph->index_slots, INDEX_SLOTS_MIN);
        while (2 * graph->nodes.count >= graph->index_slots)
            graph->index_slots *= 2;
        free(graph->index);
        graph->index = large_table_create(graph->index_slots * sizeof *graph->index);
        graph->indexed = 0;
    }
    for (; graph->indexed < graph->nodes.count; graph->indexed++) {
        const struct graph_node *node = &graph->nodes.items[graph->indexed];
        if (node->type != VARIABLE_TYPE)
            *slot_of(graph, node->id) = graph->block_count + (uint32_t)graph->indexed + 1;
    }
}

uint32_t graph_find(struct graph *graph, uint64_t id)
{
    if (graph->blocks)
        return blocks_find(graph->blocks, id);
    update_index(graph);
    return *slot_of(graph, id) - 1;
}

struct label graph_label(struct graph *graph, uint32_t from, uint32_t to)
{
    struct label label = {0};
    if (graph->source->label)
        graph->source->label(graph, from, to, &label);
    label.separator = label.separator ?: ".";
    return label;
}

void graph_publish_ids(struct graph *graph, uint64_t *const *ids, size_t count)
{
    if (!graph->source->publish_ids || !count)
        return;
    scoped_free uint64_t *batch = xcalloc(count, sizeof *batch);
    for (size_t i = 0; i < count; i++)
        batch[i] = *ids[i];
    graph->source->publish_ids(graph, batch, count);
    for (size_t i = 0; i < count; i++)
        *ids[i] = batch[i];
}
