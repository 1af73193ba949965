#include "heap/graph.h"

#include "heap/pointers.h"

#include <string.h>

#define LOOK_AHEAD 16UL
#define QUEUE_SLACK 4096 // entries that are done with, before the queue is moved down
#define MORE (1U << 31)

// What a block points at, as indexes plus 1. Along a list nothing can be fetched ahead, so each step has to
// be one cache miss and no more: two pointers are in place. If `second` has MORE, the rest of it is a place
// in `spilled`, where the others run on for as long as they have MORE.
struct links {
    uint32_t first, second;
};
_Static_assert(BLOCKS_MAX < MORE, "an index leaves room for the flag");

static void bit_set(uint64_t *bits, uint32_t index)
{
    bits[index / 64] |= 1ULL << index % 64;
}

static size_t bits_bytes(const struct graph *graph)
{
    return (graph->count / 64 + 1) * sizeof(uint64_t);
}

// A search sets `marks`, and does not come back to its `leader`.
struct search {
    struct graph *graph;
    uint64_t *marks;
    uint32_t leader;
};

static inline void visit(struct search search, uint32_t source, uint32_t link)
{
    uint32_t target = (link & ~MORE) - 1;
    if (!link || bit_is_set(search.marks, target) || target == search.leader)
        return;
    __builtin_prefetch(&search.graph->links[target]);
    bit_set(search.marks, target);
    if (search.graph->shortest)
        search.graph->via[target] = source;
    vec_push(&search.graph->queue, target);
}

static inline void visit_links(struct search search, uint32_t block)
{
    struct links links = search.graph->links[block];
    visit(search, block, links.first);
    if (!(links.second & MORE)) {
        visit(search, block, links.second);
        return;
    }
    const uint32_t *link = &search.graph->spilled.items[links.second & ~MORE];
    do
        visit(search, block, *link);
    while (*link++ & MORE);
}

// Breadth first from the queue.
static void spread(struct search search)
{
    struct graph *graph = search.graph;
    for (size_t next = 0; next < graph->queue.count; next++) {
        if (next >= QUEUE_SLACK && 2 * next >= graph->queue.count) {
            graph->queue.count -= next;
            memmove(graph->queue.items, graph->queue.items + next, graph->queue.count * sizeof(uint32_t));
            next = 0;
        }
        if (next + 2 * LOOK_AHEAD < graph->queue.count) {
            __builtin_prefetch(&graph->links[graph->queue.items[next + 2 * LOOK_AHEAD]]);
            uint32_t second = graph->links[graph->queue.items[next + LOOK_AHEAD]].second;
            __builtin_prefetch(&graph->spilled.items[second & MORE ? second & ~MORE : 0]);
        }
        visit_links(search, graph->queue.items[next]);
    }
    graph->queue.count = 0;
}

// Sources come by rising index, so the last run in `spilled` is the only one that grows.
static void remember(struct graph *graph, struct links *links, uint32_t link)
{
    if (link == links->first || link == links->second)
        return;
    if (!links->second) {
        *(links->first ? &links->second : &links->first) = link;
        return;
    }
    if (!(links->second & MORE)) {
        vec_push(&graph->spilled, links->second);
        links->second = MORE | (uint32_t)(graph->spilled.count - 1);
    }
    uint32_t *last = &graph->spilled.items[graph->spilled.count - 1];
    if (*last != link) {
        *last |= MORE;
        vec_push(&graph->spilled, link);
    }
}

// A pointer is worth remembering only while neither end is known to be reached.
static void add_pointers(void *context, const uint64_t *sources, const uint32_t *targets, size_t count)
{
    struct graph *graph = context;
    for (size_t i = 0; i < count && graph->spilled.count < MORE; i++) {
        uint32_t source = (uint32_t)sources[i], target = targets[i];
        if (target == NO_BLOCK || target == source || bit_is_set(graph->reached, target))
            continue;
        if (graph->shortest || !bit_is_set(graph->reached, source)) {
            remember(graph, &graph->links[source], target + 1);
            continue;
        }
        bit_set(graph->reached, target);
        if (target < source) // a later block passes it on as it is read
            vec_push(&graph->queue, target);
    }
}

struct pass {
    struct pointers pointers;
    uint32_t block; // the one being read
};

static void read_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    (void)address;
    struct pass *pass = context;
    pointers_sift(&pass->pointers, words, count, pass->block, 0);
}

static void reach_from_root(void *context, struct root root, uint32_t block)
{
    (void)root;
    struct graph *graph = context;
    if (graph->shortest && !bit_is_set(graph->reached, block)) {
        vec_push(&graph->queue, block);
        graph->via[block] = NO_BLOCK;
    }
    bit_set(graph->reached, block);
}

static void reset(struct graph *graph, uint32_t count)
{
    graph_deinit(graph);
    graph->count = count;
    graph->reached = xcalloc(bits_bytes(graph), 1);
    graph->links = heap_table_create(count * sizeof *graph->links);
    graph->via = graph->shortest ? heap_table_create(count * sizeof *graph->via) : NULL;
    heap_table_reserve(&graph->spilled);
}

bool graph_build(struct graph *graph, struct survey *survey, struct error *err)
{
    const struct blocks *blocks = &survey->heap.blocks;
    struct pass pass = {.pointers = {.blocks = blocks, .visit = add_pointers, .context = graph}};
    reset(graph, blocks_count(blocks));
    if (!roots_each(survey, reach_from_root, graph))
        return false;
    for (; pass.block < graph->count; pass.block++) {
        if ((pass.block % BLOCKS_A_STEP == 0 && !heap_step("following pointers", pass.block, graph->count)) ||
            !space_scan(survey->space, blocks_extent(blocks, pass.block), read_words, &pass))
            return false;
    }
    pointers_flush(&pass.pointers);
    return graph->spilled.count < MORE || error_set(err, "its blocks hold more than 2 billion pointers");
}

void graph_mark(struct graph *graph)
{
    spread((struct search){.graph = graph, .marks = graph->reached, .leader = NO_BLOCK});
}

static void drop_pointers(struct graph *graph)
{
    free(TAKE(graph->links));
    vec_deinit(&graph->spilled);
    vec_deinit(&graph->queue);
}

void graph_classify_lost(struct graph *graph)
{
    graph->covered = memcpy(xmalloc(bits_bytes(graph)), graph->reached, bits_bytes(graph));
    for (uint32_t block = 0; block < graph->count; block++) {
        if (!bit_is_set(graph->covered, block)) {
            vec_push(&graph->queue, block);
            spread((struct search){.graph = graph, .marks = graph->covered, .leader = block});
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
