#include "agent/counting/blocks.h"

#include "agent/budget.h"

static uint32_t take_node(void)
{
    for (uint32_t taken; (taken = LOAD(REGION->usage.spares_taken)) != LOAD(REGION->control.spares_given);) {
        uint32_t index = LOAD(REGION->spare_nodes[taken % REGION_SPARE_NODES]);
        if (SWAP_IF(REGION->usage.spares_taken, taken, taken + 1))
            return index;
    }
    return region_claim(&REGION->usage.nodes, layout_first_node(&LAYOUT), 1, LAYOUT.node_count, NODE_BYTES,
                        NEED_COUNTING);
}

uint32_t blocks_grow(uint32_t *link)
{
    for (;;) {
        uint32_t found = LOAD(*link), index = found ? found & ~LINK_DOOMED : take_node();
        if (index >= LAYOUT.node_count || SWAP_IF(*link, found, index))
            return index;
    }
}

bool blocks_insert(uint64_t key, bool sampled, struct block block)
{
    return slot_fill(slot_claim(key, sampled), block);
}

struct block blocks_remove(uint64_t key, bool sampled)
{
    uint64_t slot = slot_find(key, sampled);
    if (slot == NO_SLOT)
        return (struct block){0};
    struct block block = slot_empty(slot);
    STORE(*slot_tag(slot), 0);
    return block;
}
