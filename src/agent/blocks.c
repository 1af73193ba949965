#include "agent/blocks.h"

uint32_t blocks_grow(uint32_t *link)
{
    uint32_t index = region_claim(&REGION->usage.nodes, REGION_ROOTS, 1, LAYOUT.node_count,
                                  sizeof(struct node) + NODE_SLOTS * sizeof(struct block));
    if (index != UINT32_MAX)
        SWAP_IF(*link, 0, index);
    return LOAD(*link);
}
