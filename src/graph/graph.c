#include "graph/graph.h"

#include <string.h>

#define LOOK_AHEAD 16UL
#define QUEUE_SLACK 4096        // entries that are done with, before the queue is moved down
#define NARROW 4                // a search with so few blocks in its queue is following a list
#define BLOCKS_A_NARROW_STEP 32 // call links_find_leaps() after (block count / this) such steps

static void bit_set(uint64_t *bits, uint32_t index)
{
    bits[index / 64] |= 1ULL << index % 64;
}

static size_t bits_bytes(const struct graph *graph)
{
    return (graph->count / 64 + 1) * sizeof(uint64_t);
}

// A search sets a bit in `marks` for each block that it reaches, except `leader`, where it started.
struct search {
    struct graph *graph;
    uint64_t *marks;
    uint32_t leader;
};

static inline void visit(struct search search, uint32_t source, uint32_t link)
{
    uint32_t target = link_target(link);
    if (!link || bit_is_set(search.marks, target) || target == search.leader)
        return;
    __builtin_prefetch(&search.graph->links.pairs[target]);
    bit_set(search.marks, target);
    if (search.graph->shortest)
        search.graph->via[target] = source;
    vec_push(&search.graph->queue, target);
}

static inline void visit_links(struct search search, uint32_t block)
{
    const struct links *links = &search.graph->links;
    if (links->leaps && block % WAYPOINT_STRIDE == 0)
        for (size_t i = 0; i < COUNT_OF(*links->leaps); i++)
            visit(search, block, links->leaps[block / WAYPOINT_STRIDE][i]);
    struct link_pair pair = links->pairs[block];
    const uint32_t *link = links_spilled(links, pair);
    visit(search, block, pair.first);
    visit(search, block, link ? *link : pair.second);
    while (link && *link++ & LINK_MORE)
        visit(search, block, *link);
}

// Breadth first from the queue.
static void search_from_queue(struct search search)
{
    struct graph *graph = search.graph;
    const struct link_pair *pairs = graph->links.pairs;
    for (size_t next = 0, narrow_steps = 0; next < graph->queue.count; next++) {
        if (next >= QUEUE_SLACK && 2 * next >= graph->queue.count) {
            graph->queue.count -= next;
            memmove(graph->queue.items, graph->queue.items + next, graph->queue.count * sizeof(uint32_t));
            next = 0;
        }
        const uint32_t *queue = graph->queue.items + next;
        size_t waiting = graph->queue.count - next;
        if (waiting > 2 * LOOK_AHEAD) {
            __builtin_prefetch(&pairs[queue[2 * LOOK_AHEAD]]);
            __builtin_prefetch(links_spilled(&graph->links, pairs[queue[LOOK_AHEAD]]) ?: queue);
        }
        if (waiting <= NARROW && ++narrow_steps == graph->count / BLOCKS_A_NARROW_STEP && !graph->shortest &&
            !graph->links.leaps)
            links_find_leaps(&graph->links);
        visit_links(search, *queue);
    }
    graph->queue.count = 0;
}

// A pointer is worth remembering only while neither end is known to be reached.
void graph_add_pointers(void *context, const uint64_t *sources, const uint32_t *targets, size_t count)
{
    struct graph *graph = context;
    for (size_t i = 0; i < count; i++) {
        uint32_t source = (uint32_t)sources[i], target = targets[i];
        if (target == NO_BLOCK || target == source || bit_is_set(graph->reached, target))
            continue;
        if (graph->shortest || !bit_is_set(graph->reached, source)) {
            links_add(&graph->links, source, target);
            continue;
        }
        bit_set(graph->reached, target);
        if (target < source) // a later block is still to be scanned, and marks its own targets then
            vec_push(&graph->queue, target);
    }
}

void graph_add_root(struct graph *graph, uint32_t block)
{
    if (graph->shortest && !bit_is_set(graph->reached, block)) {
        vec_push(&graph->queue, block);
        graph->via[block] = NO_BLOCK;
    }
    bit_set(graph->reached, block);
}

void graph_reset(struct graph *graph, uint32_t count)
{
    graph_deinit(graph);
    graph->count = count;
    graph->reached = xcalloc(bits_bytes(graph), 1);
    graph->via = graph->shortest ? large_table_create(count * sizeof *graph->via) : NULL;
    links_init(&graph->links, count);
}

void graph_mark(struct graph *graph)
{
    search_from_queue((struct search){.graph = graph, .marks = graph->reached, .leader = NO_BLOCK});
}

static void drop_pointers(struct graph *graph)
{
    links_deinit(&graph->links);
    vec_deinit(&graph->queue);
}

void graph_classify_lost(struct graph *graph)
{
    graph->covered = memcpy(xmalloc(bits_bytes(graph)), graph->reached, bits_bytes(graph));
    for (uint32_t block = 0; block < graph->count; block++) {
        if (!bit_is_set(graph->covered, block)) {
            vec_push(&graph->queue, block);
            search_from_queue((struct search){.graph = graph, .marks = graph->covered, .leader = block});
        }
    }
    drop_pointers(graph);
}

void graph_deinit(struct graph *graph)
{
    free(TAKE(graph->reached));
    free(TAKE(graph->covered));
    free(TAKE(graph->via));
    drop_pointers(graph);
}
