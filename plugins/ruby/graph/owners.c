#include "ruby/graph/owners.h"

// The entry of a block is its owner plus 1, with this flag; or 0.
#define NOT_SEARCHED (1U << 31)

#define NODE_BYTES_MAX ((1ULL << 40) - 1)
#define NEAR_START_BYTES 64

void owners_add_bytes(struct build *build, uint32_t node, uint64_t bytes)
{
    struct graph_node *owner = graph_node(&build->graph, node);
    if (owner->type != VARIABLE_TYPE)
        owner->size = MIN(owner->size + bytes, NODE_BYTES_MAX) & NODE_BYTES_MAX;
}

uint32_t owners_block(const struct build *build, uint64_t address)
{
    return build->blocks && address % WORD == 0 && range_holds(build->blocks->bounds, address)
               ? blocks_find(build->blocks, address)
               : NO_BLOCK;
}

uint32_t owners_block_from(const struct build *build, uint64_t address)
{
    uint32_t block = owners_block(build, address);
    return block != NO_BLOCK && address - blocks_address(build->blocks, block) <
                                    MIN(NEAR_START_BYTES, blocks_size(build->blocks, block) - WORD + 1)
               ? block
               : NO_BLOCK;
}

// A buffer in the middle of a block is in the transient heap, which no one object owns.
void owners_claim_buffers(struct build *build, uint32_t node, const struct ruby_buffers *buffers)
{
    for (size_t i = 0; i < BUFFERS_MAX; i++) {
        uint32_t block = owners_block(build, buffers->addresses[i]);
        if (block != NO_BLOCK && !build->owners[block])
            build->owners[block] =
                NOT_SEARCHED | (blocks_address(build->blocks, block) == buffers->addresses[i] ? node + 1 : 0);
    }
}

void owners_hide(struct build *build, uint64_t address)
{
    uint32_t block = owners_block(build, address);
    if (block != NO_BLOCK)
        build->owners[block] |= NOT_SEARCHED;
}

void owners_claim_known(struct build *build, uint32_t node, uint64_t address)
{
    uint32_t block = owners_block_from(build, address);
    if (block != NO_BLOCK && owners_claim_searched(build, node, block))
        build->owners[block] |= NOT_SEARCHED;
}

bool owners_claim_searched(struct build *build, uint32_t node, uint32_t block)
{
    if (build->owners[block] || node == NO_NODE)
        return false;
    build->owners[block] = node + 1;
    owners_add_bytes(build, node, blocks_size(build->blocks, block));
    return true;
}

bool owners_is_claimed(const struct build *build, uint32_t block)
{
    return build->owners[block];
}

uint32_t owners_node(const struct build *build, uint32_t block)
{
    return (build->owners[block] & ~NOT_SEARCHED) - 1;
}

uint32_t owners_searcher(const struct build *build, uint32_t block)
{
    return build->owners[block] & NOT_SEARCHED ? NO_NODE : owners_node(build, block);
}
