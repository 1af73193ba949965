#include "graph/blocks.h"

#include <assert.h>

#define CLUSTER_GAP (64 * MIB)
#define BLOCKS_A_SLICE 3
#define DENSE_SHIFT 5 // a dense slice has 32 units

// Most pointers are to the start of a block. Where blocks are small, a slice's bitmap resolves those without
// reading the block table, and the table of slices is small enough to stay in the processor's cache, as that
// of blocks is not.
struct slice {
    uint32_t first;  // the last block that starts at or before it
    uint32_t starts; // in a dense slice: a bit for each unit at which a block starts
};

static inline void add(struct blocks *blocks, uint64_t address, uint64_t size, uint64_t padded)
{
    assert(address % WORD == 0 && size % WORD == 0);
    if (!blocks->packed.capacity)
        large_table_reserve(&blocks->packed);
    uint64_t words = size / WORD;
    if (words >> BLOCK_SIZE_BITS) {
        map_put(&blocks->large, address, (void *)size);
        words = 0;
    }
    vec_push(&blocks->packed, address / WORD << (BLOCK_SIZE_BITS + 1) | padded | words);
}

void blocks_add(struct blocks *blocks, uint64_t address, uint64_t size)
{
    add(blocks, address, size, 0);
}

void blocks_add_padded(struct blocks *blocks, uint64_t address, uint64_t size)
{
    add(blocks, address, size, BLOCK_PADDED);
}

void blocks_add_from(struct blocks *blocks, const struct blocks *from, uint32_t index)
{
    add(blocks, blocks_address(from, index), blocks_size(from, index),
        from->packed.items[index] & BLOCK_PADDED);
}

static void drop_index(struct blocks *blocks)
{
    vec_each (cluster, &blocks->clusters)
        free(cluster->slices);
    vec_deinit(&blocks->clusters);
    blocks->bounds = blocks->gap = (struct range){0};
}

static unsigned choose_shift(uint64_t width, uint32_t blocks, unsigned dense_shift)
{
    if (width >> dense_shift < blocks)
        return dense_shift;
    unsigned shift = dense_shift + 1;
    while (width >> shift > blocks / BLOCKS_A_SLICE)
        shift++;
    return shift;
}

static void add_cluster(struct blocks *blocks, uint32_t first, uint32_t last, unsigned unit_shift)
{
    struct cluster cluster = {.range = {blocks_address(blocks, first), blocks_reach(blocks, last).end},
                              .unit_shift = unit_shift};
    uint64_t width = range_bytes(cluster.range);
    cluster.shift = choose_shift(width, last - first + 1, unit_shift + DENSE_SHIFT);
    size_t count = (width >> cluster.shift) + 2, bytes = count * sizeof *cluster.slices, filled = 0;
    cluster.slices = bytes < MIB ? xcalloc(bytes, 1) : large_table_create(bytes);
    for (uint32_t index = first; index <= last; index++) {
        uint64_t offset = blocks_address(blocks, index) - cluster.range.start;
        while (filled << cluster.shift < offset)
            cluster.slices[filled++].first = index - 1;
        cluster.slices[offset >> cluster.shift].starts |= 1U << (offset >> unit_shift) % 32;
    }
    while (filled < count)
        cluster.slices[filled++].first = last;
    if (first &&
        cluster.range.start - MIN(blocks->bounds.end, cluster.range.start) > range_bytes(blocks->gap))
        blocks->gap = (struct range){blocks->bounds.end, cluster.range.start};
    vec_push(&blocks->clusters, cluster);
    blocks->bounds = (struct range){blocks->clusters.items[0].range.start, cluster.range.end};
}

void blocks_index(struct blocks *blocks)
{
    drop_index(blocks);
    uint64_t address_bits = 0;
    for (uint32_t first = 0, i = 0; i < blocks_count(blocks); i++) {
        address_bits |= blocks_address(blocks, i);
        if (i + 1 == blocks_count(blocks) ||
            blocks_address(blocks, i + 1) - blocks_address(blocks, i) > CLUSTER_GAP) {
            add_cluster(blocks, first, i, address_bits % 16 ? 3 : 4);
            address_bits = 0;
            first = i + 1;
        }
    }
}

void blocks_deinit(struct blocks *blocks)
{
    drop_index(blocks);
    vec_deinit(&blocks->packed);
    map_deinit(&blocks->large);
}

static inline const struct cluster *find_cluster(const struct blocks *blocks, uint64_t address)
{
    for (size_t low = 0, high = blocks->clusters.count; low < high;) {
        size_t middle = (low + high) / 2;
        const struct cluster *cluster = &blocks->clusters.items[middle];
        if (address < cluster->range.start)
            high = middle;
        else if (address >= cluster->range.end)
            low = middle + 1;
        else
            return cluster;
    }
    return NULL;
}

static inline const struct slice *find_slice(const struct cluster *cluster, uint64_t address)
{
    return &cluster->slices[(address - cluster->range.start) >> cluster->shift];
}

// The blocks that an address may be in. With a `count` of 0, `first` is the answer.
struct candidates {
    uint32_t first, count;
};

static inline struct candidates find_candidates(const struct cluster *cluster, uint64_t address)
{
    if (!cluster)
        return (struct candidates){NO_BLOCK, 0};
    const struct slice *slice = find_slice(cluster, address);
    if (cluster->shift != cluster->unit_shift + DENSE_SHIFT)
        return (struct candidates){slice->first, slice[1].first - slice->first + 1};
    unsigned unit = ((address - cluster->range.start) >> cluster->unit_shift) % 32;
    uint32_t later = (uint32_t)__builtin_popcount(slice->starts & ((2U << unit) - 2));
    bool at_start = slice->starts >> unit & !(address & ((1U << cluster->unit_shift) - 1));
    return (struct candidates){slice->first + later, !at_start};
}

static inline uint32_t find_among(const struct blocks *blocks, struct candidates among, uint64_t address)
{
    if (!among.count)
        return among.first;
    for (; among.count > 1; among.count -= among.count / 2)
        among.first += blocks_address(blocks, among.first + among.count / 2) <= address ? among.count / 2 : 0;
    return range_holds(blocks_reach(blocks, among.first), address) ? among.first : NO_BLOCK;
}

uint32_t blocks_find(const struct blocks *blocks, uint64_t address)
{
    return find_among(blocks, find_candidates(find_cluster(blocks, address), address), address);
}

void blocks_find_many(const struct blocks *blocks, const uint64_t *addresses, size_t count, uint32_t *found)
{
    const struct cluster *clusters[FIND_BATCH];
    struct candidates among[FIND_BATCH];
    for (size_t i = 0; i < count; i++)
        if ((clusters[i] = find_cluster(blocks, addresses[i])))
            __builtin_prefetch(find_slice(clusters[i], addresses[i]));
    for (size_t i = 0; i < count; i++) {
        among[i] = find_candidates(clusters[i], addresses[i]);
        if (among[i].count) {
            __builtin_prefetch(&blocks->packed.items[among[i].first]);
            __builtin_prefetch(&blocks->packed.items[among[i].first + among[i].count - 1]);
        }
    }
    for (size_t i = 0; i < count; i++)
        found[i] = find_among(blocks, among[i], addresses[i]);
}
