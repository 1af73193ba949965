#include "heap/blocks.h"

#include <malloc.h>
#include <sys/mman.h>

#define CLUSTER_GAP (64 * MIB)
#define BLOCKS_A_SLICE 3

void *heap_table_create(size_t bytes)
{
    void *table = xcalloc(MAX(bytes, TABLE_MIN_BYTES), 1);
    uint64_t start = round_down((uint64_t)table, PAGE_BYTES);
    madvise((void *)start, (uint64_t)table + malloc_usable_size(table) - start, MADV_HUGEPAGE);
    return table;
}

void blocks_add(struct blocks *blocks, uint64_t address, uint64_t size)
{
    if (!blocks->packed.capacity)
        heap_table_reserve(&blocks->packed);
    uint64_t words = size / WORD;
    if (words >> BLOCK_SIZE_BITS) {
        map_put(&blocks->large, address, (void *)size);
        words = 0;
    }
    vec_push(&blocks->packed, address >> 4 << BLOCK_SIZE_BITS | words);
}

static void drop_index(struct blocks *blocks)
{
    vec_each (cluster, &blocks->clusters)
        free(cluster->slices);
    vec_deinit(&blocks->clusters);
    blocks->bounds = (struct extent){0};
}

static void add_cluster(struct blocks *blocks, uint32_t first, uint32_t last)
{
    struct cluster cluster = {.extent = {blocks_address(blocks, first), blocks_extent(blocks, last).end + 1}};
    uint64_t span = cluster.extent.end - cluster.extent.start;
    while (span >> cluster.shift > (last - first) / BLOCKS_A_SLICE)
        cluster.shift++;
    size_t count = (span >> cluster.shift) + 2;
    size_t bytes = count * sizeof *cluster.slices;
    cluster.slices = bytes < MIB ? xmalloc(bytes) : heap_table_create(bytes);
    uint32_t index = first;
    for (size_t slice = 0; slice < count; slice++) {
        while (index < last &&
               blocks_address(blocks, index + 1) <= cluster.extent.start + (slice << cluster.shift))
            index++;
        cluster.slices[slice] = index;
    }
    vec_push(&blocks->clusters, cluster);
    blocks->bounds = (struct extent){blocks->clusters.items[0].extent.start, cluster.extent.end};
}

void blocks_index(struct blocks *blocks)
{
    drop_index(blocks);
    for (uint32_t first = 0, i = 0; i < blocks_count(blocks); i++) {
        if (i + 1 == blocks_count(blocks) ||
            blocks_address(blocks, i + 1) - blocks_address(blocks, i) > CLUSTER_GAP) {
            add_cluster(blocks, first, i);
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

static const uint32_t *find_slice(const struct blocks *blocks, uint64_t address)
{
    for (size_t low = 0, high = blocks->clusters.count; low < high;) {
        size_t middle = (low + high) / 2;
        const struct cluster *cluster = &blocks->clusters.items[middle];
        if (address < cluster->extent.start)
            high = middle;
        else if (address >= cluster->extent.end)
            low = middle + 1;
        else
            return &cluster->slices[(address - cluster->extent.start) >> cluster->shift];
    }
    return NULL;
}

static uint32_t find_in_slice(const struct blocks *blocks, const uint32_t *slice, uint64_t address)
{
    if (!slice)
        return NO_BLOCK;
    uint32_t low = slice[0];
    for (uint32_t count = slice[1] - low + 1; count > 1; count -= count / 2)
        low += blocks_address(blocks, low + count / 2) <= address ? count / 2 : 0;
    return address <= blocks_extent(blocks, low).end ? low : NO_BLOCK;
}

uint32_t blocks_find(const struct blocks *blocks, uint64_t address)
{
    return find_in_slice(blocks, find_slice(blocks, address), address);
}

void blocks_find_many(const struct blocks *blocks, const uint64_t *addresses, size_t count, uint32_t *found)
{
    const uint32_t *slices[FIND_BATCH];
    for (size_t i = 0; i < count; i++) {
        slices[i] = find_slice(blocks, addresses[i]);
        __builtin_prefetch(slices[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (slices[i]) {
            __builtin_prefetch(&blocks->packed.items[slices[i][0]]);
            __builtin_prefetch(&blocks->packed.items[slices[i][1]]);
        }
    }
    for (size_t i = 0; i < count; i++)
        found[i] = find_in_slice(blocks, slices[i], addresses[i]);
}
