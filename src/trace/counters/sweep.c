// A link is doomed, the sweep is announced, and the link is cut if its leaf is still empty. A thread that
// follows the link after the first step clears the mark, so the cut fails. One that followed it before has
// either set its tag by the second step, so the leaf is not empty, or sees the announcement and starts again.
#include "trace/counters/sweep.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/vec.h"

#include <string.h>
#include <sys/mman.h>

#define NODES_A_READ 1024U
#define NODES_UNSWEPT 1024 // a table this small is not worth it
#define TIME_SHARE 100

struct leaf {
    uint32_t index, link; // a link is numbered 2 * its node + its side
};

typedef VEC(struct leaf) leaf_list;

static bool is_empty(const struct node *node)
{
    return memcmp(node, &(const struct node){0}, sizeof *node) == 0;
}

static uint32_t spare_room(const struct region_file *region)
{
    uint32_t spares = region->head->control.spares_given - region->head->usage.spares_taken;
    return REGION_SPARE_NODES - MIN(spares, REGION_SPARE_NODES);
}

// The leaves are found in a copy of the table, so they are only candidates.
static void find_leaves(const struct region_file *region, uint32_t total, leaf_list *leaves)
{
    scoped_free struct node *nodes = xcalloc(NODES_A_READ, sizeof *nodes);
    scoped_free struct {
        uint32_t link : 30, linked : 1, empty : 1;
    } *facts = xcalloc(total, sizeof *facts);
    for (uint32_t index = 0; index < total; index++) {
        if (index % NODES_A_READ == 0)
            region_read(region, region->layout.nodes + index * sizeof *nodes, nodes,
                        MIN(NODES_A_READ, total - index) * sizeof *nodes);
        const struct node *node = &nodes[index % NODES_A_READ];
        facts[index].empty = is_empty(node);
        for (uint32_t side = 0; side < 2; side++) {
            uint32_t child = node->children[side] & ~LINK_DOOMED;
            if (child && child < total) {
                facts[child].link = 2 * index + side;
                facts[child].linked = true;
            }
        }
    }
    for (uint32_t index = layout_first_node(&region->layout), room = spare_room(region);
         index < total && leaves->count < room; index++)
        if (facts[index].empty && facts[index].linked)
            vec_push(leaves, ((struct leaf){index, facts[index].link}));
}

static bool swap_link(struct node *nodes, const struct leaf *leaf, uint32_t from, uint32_t to)
{
    return __sync_bool_compare_and_swap(&nodes[leaf->link / 2].children[leaf->link % 2], from, to);
}

static void cut_leaves(const struct region_file *region, struct node *nodes, const leaf_list *leaves)
{
    volatile struct region_control *control = &region->head->control;
    scoped_free uint32_t *ring = xcalloc(REGION_SPARE_NODES, sizeof *ring);
    region_read(region, offsetof(struct region, spare_nodes), ring, REGION_SPARE_NODES * sizeof *ring);
    vec_each (leaf, leaves)
        swap_link(nodes, leaf, leaf->index, leaf->index | LINK_DOOMED);
    __sync_fetch_and_add(&control->sweeps, 1);
    __atomic_thread_fence(__ATOMIC_SEQ_CST); // or a leaf may be read before the agent can know
    uint32_t given = control->spares_given;
    vec_each (leaf, leaves) {
        bool empty = is_empty(&nodes[leaf->index]);
        if (swap_link(nodes, leaf, leaf->index | LINK_DOOMED, empty ? 0 : leaf->index) && empty)
            ring[given++ % REGION_SPARE_NODES] = leaf->index;
    }
    region_write(region, offsetof(struct region, spare_nodes), ring, REGION_SPARE_NODES * sizeof *ring);
    control->spares_given = given;
}

void sweep(const struct region_file *region)
{
    uint32_t total = region_usage(region).nodes;
    scoped_vec leaf_list leaves = {0};
    find_leaves(region, total, &leaves);
    if (!leaves.count)
        return;
    struct node *nodes = mmap(NULL, total * sizeof *nodes, PROT_READ | PROT_WRITE, MAP_SHARED, region->fd,
                              (off_t)(region->offset + region->layout.nodes));
    if (nodes == MAP_FAILED)
        return;
    cut_leaves(region, nodes, &leaves);
    munmap(nodes, total * sizeof *nodes);
}

void sweep_if_due(struct sweep_schedule *schedule, const struct region_file *region)
{
    struct region_usage usage = region_usage(region);
    uint32_t wanted = usage.nodes + usage.spares_taken + (uint32_t)usage.dropped; // granted or not
    uint64_t began = clock_now_ns();
    if (usage.nodes < region->layout.root_count + MIN(NODES_UNSWEPT, region->layout.root_count) ||
        wanted == schedule->nodes_wanted || spare_room(region) < REGION_SPARE_NODES / 2 ||
        began < schedule->not_before_ns)
        return;
    sweep(region);
    *schedule = (struct sweep_schedule){.not_before_ns = began + TIME_SHARE * (clock_now_ns() - began),
                                        .nodes_wanted = wanted};
}
