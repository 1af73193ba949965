#include "agent/blocks.h"

uint32_t blocks_grow(uint32_t *link)
{
    uint32_t index = region_claim(&REGION->usage.nodes, REGION_ROOTS, 1, LAYOUT.node_count,
                                  sizeof(struct node) + NODE_SLOTS * sizeof(struct block));
    if (index != UINT32_MAX)
        SWAP_IF(*link, 0, index);
    return LOAD(*link);
}

bool blocks_insert(uint64_t key, struct block block)
{
    return slot_fill(slot_claim(key), block);
}

struct block blocks_remove(uint64_t key)
{
    uint64_t slot = slot_find(key);
    if (slot == NO_SLOT)
        return (struct block){0};
    struct block block = slot_empty(slot);
    STORE(*slot_tag(slot), 0);
    return block;
}
