#include "graph/reach.h"

#include <string.h>

#define LOOK_AHEAD 16UL
#define QUEUE_SLACK 4096        // entries that are done with, before the queue is moved down
#define NARROW 4                // a search with so few blocks in its queue is following a list
#define BLOCKS_A_NARROW_STEP 32 // call links_find_leaps() after (block count / this) such steps

// A search sets a bit in `marks` for each block that it reaches, except `leader`, where it started.
struct search {
    struct reach *reach;
    uint64_t *marks;
    uint32_t leader;
};

static inline void visit(struct search search, uint32_t link)
{
    uint32_t target = link_target(link);
    if (!link || bit_is_set(search.marks, target) || target == search.leader)
        return;
    __builtin_prefetch(&search.reach->links.pairs[target]);
    bit_set(search.marks, target);
    vec_push(&search.reach->queue, target);
}

static inline void visit_links(struct search search, uint32_t block)
{
    const struct links *links = &search.reach->links;
    if (links->leaps && block % WAYPOINT_STRIDE == 0)
        for (size_t i = 0; i < COUNT_OF(*links->leaps); i++)
            visit(search, links->leaps[block / WAYPOINT_STRIDE][i]);
    struct link_pair pair = links->pairs[block];
    const uint32_t *link = links_spilled(links, pair);
    visit(search, pair.first);
    visit(search, link ? *link : pair.second);
    while (link && *link++ & LINK_MORE)
        visit(search, *link);
}

// Breadth first from the queue.
static void search_from_queue(struct search search)
{
    struct reach *reach = search.reach;
    const struct link_pair *pairs = reach->links.pairs;
    for (size_t next = 0, narrow_steps = 0; next < reach->queue.count; next++) {
        if (next >= QUEUE_SLACK && 2 * next >= reach->queue.count) {
            reach->queue.count -= next;
            memmove(reach->queue.items, reach->queue.items + next, reach->queue.count * sizeof(uint32_t));
            next = 0;
        }
        const uint32_t *queue = reach->queue.items + next;
        size_t waiting = reach->queue.count - next;
        if (waiting > 2 * LOOK_AHEAD) {
            __builtin_prefetch(&pairs[queue[2 * LOOK_AHEAD]]);
            __builtin_prefetch(links_spilled(&reach->links, pairs[queue[LOOK_AHEAD]]) ?: queue);
        }
        if (waiting <= NARROW && ++narrow_steps == reach->count / BLOCKS_A_NARROW_STEP && !reach->links.leaps)
            links_find_leaps(&reach->links);
        visit_links(search, *queue);
    }
    reach->queue.count = 0;
}

// A pointer is worth remembering only while neither end is known to be reached.
void reach_add_pointers(void *context, const uint64_t *sources, const uint32_t *targets, size_t count)
{
    struct reach *reach = context;
    for (size_t i = 0; i < count; i++) {
        uint32_t source = (uint32_t)sources[i], target = targets[i];
        if (target == NO_BLOCK || target == source || bit_is_set(reach->reached, target))
            continue;
        if (!bit_is_set(reach->reached, source)) {
            links_add(&reach->links, source, target + 1);
            continue;
        }
        bit_set(reach->reached, target);
        if (target < source) // a later block is still to be scanned, and marks its own targets then
            vec_push(&reach->queue, target);
    }
}

void reach_add_root(struct reach *reach, uint32_t block)
{
    bit_set(reach->reached, block);
}

void reach_reset(struct reach *reach, uint32_t count)
{
    reach_deinit(reach);
    reach->count = count;
    reach->reached = bits_create(count);
    links_init(&reach->links, count);
}

void reach_mark(struct reach *reach)
{
    search_from_queue((struct search){.reach = reach, .marks = reach->reached, .leader = NO_BLOCK});
}

static void drop_pointers(struct reach *reach)
{
    links_deinit(&reach->links);
    vec_deinit(&reach->queue);
}

void reach_classify_lost(struct reach *reach)
{
    reach->covered = memcpy(xmalloc(bits_bytes(reach->count)), reach->reached, bits_bytes(reach->count));
    for (uint32_t block = 0; block < reach->count; block++) {
        if (!bit_is_set(reach->covered, block)) {
            vec_push(&reach->queue, block);
            search_from_queue((struct search){.reach = reach, .marks = reach->covered, .leader = block});
        }
    }
    drop_pointers(reach);
}

void reach_deinit(struct reach *reach)
{
    free(TAKE(reach->reached));
    free(TAKE(reach->covered));
    drop_pointers(reach);
}
