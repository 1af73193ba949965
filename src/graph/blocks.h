// The blocks of a heap that are in use, and which of them an address points into. 9 to 16 bytes a block.
#pragma once

#include "arch/cpu.h"
#include "base/map.h"
#include "base/range.h"
#include "graph/large_table.h"

#define NO_BLOCK UINT32_MAX
#define BLOCKS_MAX INT32_MAX
#define BLOCKS_A_STEP 16384 // between reports of progress
#define FIND_BATCH 256

// A packed block is its address / 16, above this many bits of size in words. Size 0 means: see `large`.
#define BLOCK_SIZE_BITS 21

// Blocks that lie close together, with a table from equal slices of their addresses to their indexes.
struct cluster {
    struct range range;
    unsigned shift; // a slice's size
    struct slice *slices;
};

struct blocks {
    VEC(uint64_t) packed; // by rising address
    struct map large;
    VEC(struct cluster) clusters;
    struct range bounds;
    struct range gap; // the widest between clusters; most text, taken for an address, falls in it
};

// By rising address. `address` is a multiple of 16 and `size` of 8.
void blocks_add(struct blocks *blocks, uint64_t address, uint64_t size);
// Call it after the last change and before any search.
void blocks_index(struct blocks *blocks);
void blocks_deinit(struct blocks *blocks);

static inline uint32_t blocks_count(const struct blocks *blocks)
{
    return (uint32_t)blocks->packed.count;
}

static inline uint64_t blocks_address(const struct blocks *blocks, uint32_t index)
{
    return blocks->packed.items[index] >> BLOCK_SIZE_BITS << 4;
}

// What the program may use, which can be a little more than it asked for.
static inline uint64_t blocks_size(const struct blocks *blocks, uint32_t index)
{
    uint64_t words = blocks->packed.items[index] & ((1U << BLOCK_SIZE_BITS) - 1);
    return words ? words * WORD : (uint64_t)map_get(&blocks->large, blocks_address(blocks, index));
}

static inline struct range blocks_range(const struct blocks *blocks, uint32_t index)
{
    uint64_t address = blocks_address(blocks, index);
    return (struct range){address, address + blocks_size(blocks, index)};
}

// A word as the address that it may be: runtimes keep tags in the top bits.
static inline uint64_t untagged(uint64_t word)
{
    return word & (ADDRESS_LIMIT - 1);
}

// Whether `address` is inside `block`, or just past its end. A block with a mapping of its own has room to
// spare at its end, and what points past that means the next mapping.
static inline bool points_at(uint64_t address, struct range block)
{
    return range_holds(block, address) || (address == block.end && address % 16);
}

// The block that `address` points at, or NO_BLOCK.
uint32_t blocks_find(const struct blocks *blocks, uint64_t address);
// The same for up to FIND_BATCH addresses, whose cache misses it overlaps.
void blocks_find_many(const struct blocks *blocks, const uint64_t *addresses, size_t count, uint32_t *found);
