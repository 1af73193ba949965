#include "heap/graph.h"

#include <string.h>

#define LOOK_AHEAD 8UL
#define QUEUE_SLACK 4096 // entries that are done with, before the queue is moved down

struct pass {
    struct graph *graph;
    const struct blocks *blocks;
    uint32_t block; // the one being read
    struct extent extent;
    size_t count;
    uint32_t sources[FIND_BATCH];
    uint64_t addresses[FIND_BATCH];
};

// Each step of a search is three dependent cache misses: start them for blocks further down the queue.
// gcc drops a call to a function that only prefetches.
static inline __attribute__((always_inline)) void look_ahead(const struct graph *graph, size_t next)
{
    if (next + 3 * LOOK_AHEAD >= graph->queue.count)
        return;
    const uint32_t *queue = graph->queue.items + next;
    __builtin_prefetch(&graph->first_edge[queue[3 * LOOK_AHEAD]]);
    __builtin_prefetch(&graph->edges.items[graph->first_edge[queue[2 * LOOK_AHEAD]]]);
    const uint32_t *range = &graph->first_edge[queue[LOOK_AHEAD]];
    for (uint32_t edge = range[0]; edge < range[1] && edge - range[0] < LOOK_AHEAD; edge++)
        __builtin_prefetch(&graph->via[graph->edges.items[edge]]);
}

// Breadth first from the queue, over blocks that are still VIA_NOTHING.
static void spread(struct graph *graph, uint32_t leader)
{
    for (size_t next = 0; next < graph->queue.count; next++) {
        if (next >= QUEUE_SLACK && 2 * next >= graph->queue.count) {
            graph->queue.count -= next;
            memmove(graph->queue.items, graph->queue.items + next, graph->queue.count * sizeof(uint32_t));
            next = 0;
        }
        look_ahead(graph, next);
        uint32_t block = graph->queue.items[next];
        for (uint32_t edge = graph->first_edge[block]; edge < graph->first_edge[block + 1]; edge++) {
            uint32_t target = graph->edges.items[edge];
            __builtin_prefetch(&graph->first_edge[target]); // along a list there is no queue to look down
            if (graph->via[target] != VIA_NOTHING || target == leader)
                continue;
            graph->via[target] = leader == NO_BLOCK ? block + 1 : VIA_LOST;
            vec_push(&graph->queue, target);
        }
    }
    graph->queue.count = 0;
}

static void begin_edges(struct graph *graph, uint32_t block)
{
    while (graph->read <= block)
        graph->first_edge[graph->read++] = (uint32_t)graph->edges.count;
}

// An edge is worth remembering only while neither end is known to be reached.
static void add_edge(struct graph *graph, uint32_t source, uint32_t target)
{
    if (graph->via[target] != VIA_NOTHING)
        return;
    begin_edges(graph, source);
    if (graph->shortest || graph->via[source] == VIA_NOTHING) {
        if (graph->edges.count == graph->first_edge[source] ||
            graph->edges.items[graph->edges.count - 1] != target)
            vec_push(&graph->edges, target);
        return;
    }
    graph->via[target] = source + 1;
    if (target < source) // a later block passes it on as it is read
        vec_push(&graph->queue, target);
}

static void flush(struct pass *pass)
{
    uint32_t targets[FIND_BATCH];
    blocks_find_many(pass->blocks, pass->addresses, pass->count, targets);
    for (size_t i = 0; i < pass->count; i++)
        if (targets[i] != NO_BLOCK)
            __builtin_prefetch(&pass->graph->via[targets[i]]);
    for (size_t i = 0; i < pass->count && pass->graph->edges.count < UINT32_MAX; i++)
        if (targets[i] != NO_BLOCK)
            add_edge(pass->graph, pass->sources[i], targets[i]);
    pass->count = 0;
}

static void read_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    (void)address;
    struct pass *pass = context;
    const struct extent bounds = pass->blocks->bounds, own = pass->extent;
    for (size_t i = 0; i < count; i++) {
        uint64_t value = untagged(words[i]);
        if (!extent_holds(bounds, value) || extent_holds(own, value))
            continue;
        pass->sources[pass->count] = pass->block;
        pass->addresses[pass->count++] = value;
        if (pass->count == FIND_BATCH)
            flush(pass);
    }
}

static void reach_from_root(void *context, struct root root, uint32_t block)
{
    (void)root;
    struct graph *graph = context;
    if (graph->shortest && graph->via[block] == VIA_NOTHING)
        vec_push(&graph->queue, block);
    graph->via[block] = VIA_ROOT;
}

bool graph_build(struct graph *graph, struct survey *survey)
{
    struct pass pass = {.graph = graph, .blocks = &survey->heap.blocks};
    uint32_t count = blocks_count(pass.blocks);
    graph_deinit(graph);
    graph->read = 0;
    graph->via = heap_table_create((count + 1UL) * sizeof *graph->via);
    graph->first_edge = heap_table_create((count + 1UL) * sizeof *graph->first_edge);
    heap_table_reserve(&graph->edges);
    if (!roots_each(survey, reach_from_root, graph))
        return false;
    for (; pass.block < count; pass.block++) {
        pass.extent = blocks_extent(pass.blocks, pass.block);
        if ((pass.block % BLOCKS_A_STEP == 0 && !heap_step("following pointers", pass.block, count)) ||
            !space_scan(survey->space, pass.extent, read_words, &pass))
            return false;
    }
    flush(&pass);
    begin_edges(graph, count);
    return graph->edges.count < UINT32_MAX;
}

void graph_mark(struct graph *graph)
{
    spread(graph, NO_BLOCK);
}

static void drop_edges(struct graph *graph)
{
    free(TAKE(graph->first_edge));
    vec_deinit(&graph->edges);
    vec_deinit(&graph->queue);
}

void graph_classify_lost(struct graph *graph)
{
    for (uint32_t block = 0, count = graph->read - 1; block < count; block++) {
        if (graph->via[block] == VIA_NOTHING) {
            vec_push(&graph->queue, block);
            spread(graph, block);
        }
    }
    drop_edges(graph);
}

void graph_deinit(struct graph *graph)
{
    free(TAKE(graph->via));
    drop_edges(graph);
}
