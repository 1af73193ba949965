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

// From the top, a packed block is its address in words, the bit BLOCK_PADDED, and its size in words. Size 0
// means: see `large`.
#define BLOCK_SIZE_BITS (64 - (ADDRESS_BITS - 3) - 1)
#define BLOCK_PADDED (1ULL << BLOCK_SIZE_BITS)

// Blocks that lie close together, with a table from equal slices of their addresses to their indexes.
struct cluster {
    struct range range;
    unsigned unit_shift; // every block's address is a multiple of 1 << this
    unsigned shift;      // a slice's size
    struct slice *slices;
};

struct blocks {
    VEC(uint64_t) packed; // by rising address
    struct map large;
    VEC(struct cluster) clusters;
    struct range bounds;
    struct range gap; // the widest between clusters; most text, taken for an address, falls in it
};

// By rising address. `address` and `size` are multiples of 8. The address just past the block does not point
// at it: where blocks lie back to back that is the next one's, and a pointer to a live neighbour or a stale
// one to a freed neighbour would hide the leak of this block.
void blocks_add(struct blocks *blocks, uint64_t address, uint64_t size);
// For a block that is followed by a header or padding. No block can start at its end, so a pointer to there
// points at this one.
void blocks_add_padded(struct blocks *blocks, uint64_t address, uint64_t size);
// Appends block `index` of `from`.
void blocks_add_from(struct blocks *blocks, const struct blocks *from, uint32_t index);
// Call it after the last change and before any search.
void blocks_index(struct blocks *blocks);
void blocks_deinit(struct blocks *blocks);

static inline uint32_t blocks_count(const struct blocks *blocks)
{
    return (uint32_t)blocks->packed.count;
}

static inline uint64_t blocks_address(const struct blocks *blocks, uint32_t index)
{
    return blocks->packed.items[index] >> (BLOCK_SIZE_BITS + 1) << 3;
}

// What the program may use, which can be a little more than it asked for.
static inline uint64_t blocks_size(const struct blocks *blocks, uint32_t index)
{
    uint64_t words = blocks->packed.items[index] & (BLOCK_PADDED - 1);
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

// One branch, which goes the same way for all text and noise; two would not.
static inline bool is_near_blocks(struct range bounds, struct range gap, uint64_t address)
{
    int outside = address - bounds.start >= range_bytes(bounds);
    return !(outside | (address - gap.start < range_bytes(gap)));
}

// As untagged(), for a word that may point into `bounds`. NaN boxing leaves 47 bits, also where an address
// has more.
static inline uint64_t untagged_near(struct range bounds, struct range gap, uint64_t word)
{
    uint64_t boxed_limit = 1ULL << 47;
    return ADDRESS_LIMIT > boxed_limit && word >= ADDRESS_LIMIT &&
                   !is_near_blocks(bounds, gap, untagged(word))
               ? word & (boxed_limit - 1)
               : untagged(word);
}

// The addresses that point at a block: those inside it, and its end if it is padded.
static inline struct range blocks_reach(const struct blocks *blocks, uint32_t index)
{
    struct range range = blocks_range(blocks, index);
    return (struct range){range.start, range.end + !!(blocks->packed.items[index] & BLOCK_PADDED)};
}

// The block that `address` points at, or NO_BLOCK.
uint32_t blocks_find(const struct blocks *blocks, uint64_t address);
// The same for up to FIND_BATCH addresses, whose cache misses it overlaps.
void blocks_find_many(const struct blocks *blocks, const uint64_t *addresses, size_t count, uint32_t *found);
