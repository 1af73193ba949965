#include "agent/counting/shadow.h"

#include "agent/budget.h"
#include "agent/counting/blocks.h"

// A shadow is never taken back, so they get a fixed allowance and a quarter of what the tries hold.
#define SHADOWS_FREE 512
#define NODES_A_SHADOW 32
#define DENSE_BLOCKS 8

// A few blocks that wander about the heap would leave a trail of shadows, and are quick in the tries anyway.
static bool is_dense(uint64_t key)
{
    const struct node *root = &REGION_ARRAY(struct node, nodes)[key_root(key, LAYOUT.root_count)];
    unsigned blocks = NODE_SLOTS;
    for (uint32_t free = node_match(root, 0); free; free &= free - 1)
        blocks--;
    return blocks >= DENSE_BLOCKS;
}

void shadow_create(uint64_t key)
{
    struct region_usage *usage = &REGION->usage;
    if (!is_dense(key) || LOAD(usage->shadows) >= SHADOWS_FREE + LOAD(usage->nodes) / NODES_A_SHADOW)
        return;
    uint32_t shadow = region_claim(&usage->shadows, 1, 1, LAYOUT.shadow_count, SHADOW_BYTES, NEED_SPEED);
    if (shadow != UINT32_MAX)
        SWAP_IF(REGION->stretches[stretch_index(key)], 0, stretch_entry(key, shadow));
}
