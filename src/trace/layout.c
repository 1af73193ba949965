#include "trace/layout.h"

#include "proc/limits.h"

#include <string.h>

// What the agent may touch without asking: the roots, the site chains, the filter and its private state.
#define FIXED_BYTES (3584 * KIB)
#define NODE_BYTES (sizeof(struct node) + NODE_SLOTS * sizeof(struct block))

uint64_t layout_default_limit(const struct process *process)
{
    struct process_stat stat = {0};
    process_stat(process, &stat);
    uint64_t space = limits_soft(process, "Max address space");
    uint64_t space_left = space - MIN(space, stat.vsz_bytes);
    return round_down(MIN(GIB, MIN(limits_memory(process).headroom_bytes / 4, space_left / 8)), MIB);
}

static uint64_t place(struct region_layout *layout, uint64_t bytes)
{
    uint64_t offset = layout->size;
    layout->size += round_up(bytes, PAGE_BYTES);
    return offset;
}

struct region_layout layout_for(uint64_t memory_limit)
{
    uint64_t budget = memory_limit - FIXED_BYTES;
    struct region_layout layout = {
        .limit_bytes = budget,
        .site_count = (uint32_t)MIN(REGION_SITES_MAX, budget / 2 / sizeof(struct site)),
        .frame_count = (uint32_t)MIN(32 * REGION_SITES_MAX, budget / 2 / sizeof(uint64_t)),
        .node_count = (uint32_t)(REGION_ROOTS + budget / NODE_BYTES),
        .shadow_count = (uint32_t)MIN(REGION_STRETCHES, budget / 16 / SHADOW_BYTES),
        .lane_count = (uint32_t)MIN(REGION_LANES_MAX, budget * 3 / 4 / sizeof(struct lane)),
    };
    place(&layout, sizeof(struct region));
    layout.sites = place(&layout, layout.site_count * sizeof(struct site));
    layout.longest = place(&layout, layout.site_count * sizeof(uint32_t));
    layout.frames = place(&layout, layout.frame_count * sizeof(uint64_t));
    layout.lanes = place(&layout, layout.lane_count * sizeof(struct lane));
    layout.nodes = place(&layout, layout.node_count * sizeof(struct node));
    layout.blocks = place(&layout, layout.node_count * (NODE_BYTES - sizeof(struct node)));
    layout.shadows = place(&layout, layout.shadow_count * SHADOW_BYTES);
    return layout;
}

uint64_t layout_limit(const struct region_layout *layout)
{
    uint64_t limit = layout->limit_bytes + FIXED_BYTES;
    if (limit < MEMORY_LIMIT_MIN || limit > MEMORY_LIMIT_MAX)
        return 0;
    struct region_layout expected = layout_for(limit);
    return memcmp(&expected, layout, sizeof expected) == 0 ? limit : 0;
}
