// Freed chunks that still look used: those in an arena's fast bins and in a thread's cache.
#include "heap/glibc.h"

#define CACHE_BINS 64
#define CACHE_COUNT_MAX UINT16_MAX

// A thread's cache is a block like any other: a 16-bit count for each bin, then a pointer for each.
// It is known by its lists, so no thread has to be stopped to find it.
static const struct cache_layout {
    uint64_t block_bytes, entries_at;
} layouts[] = {
    {.block_bytes = 0x288, .entries_at = 128}, // since glibc 2.30
    {.block_bytes = 0x2f8, .entries_at = 152}, // since 2.42
};

struct lists {
    const struct blocks *blocks;
    struct space *space;
    uint8_t *uses;
    VEC(uint32_t) members; // of the list that was followed last
};

struct list {
    uint64_t head, block_bytes;
    uint64_t lead;  // how far before its block a link points
    uint64_t limit; // members
    enum chunk_use use;
    bool masked; // since glibc 2.32 a link is stored xor its own page number
};

static void unmark(struct lists *lists)
{
    vec_each (index, &lists->members)
        lists->uses[*index] = CHUNK_USED;
}

// Marks the members, if every link leads to a new block of the right size and the list ends.
static bool follow(struct lists *lists, struct list list)
{
    lists->members.count = 0;
    for (uint64_t link = list.head; link;) {
        uint64_t address = link + list.lead;
        uint32_t index = blocks_find(lists->blocks, address);
        if (index == NO_BLOCK || blocks_address(lists->blocks, index) != address || lists->uses[index] ||
            blocks_size(lists->blocks, index) != list.block_bytes || lists->members.count == list.limit) {
            unmark(lists);
            return false;
        }
        lists->uses[*vec_push(&lists->members, index)] = list.use;
        link = space_word(lists->space, address) ^ (list.masked ? address >> 12 : 0);
    }
    return true;
}

static bool follow_either(struct lists *lists, struct list list)
{
    list.masked = true;
    if (follow(lists, list))
        return true;
    list.masked = false;
    return follow(lists, list);
}

static uint64_t bin_block_bytes(size_t bin)
{
    return CHUNK_MIN + bin * CHUNK_ALIGN - WORD;
}

static bool mark_fast_bins(struct lists *lists, uint64_t arena, struct error *err)
{
    space_forget(lists->space); // in a running process the lists are good only while they are fresh
    for (size_t bin = 0; bin < FAST_BINS; bin++) {
        struct list list = {
            .head = space_word(lists->space, arena + offsetof(struct malloc_state, fast_bins) + bin * WORD),
            .block_bytes = bin_block_bytes(bin),
            .lead = CHUNK_HEADER,
            .limit = BLOCKS_MAX,
            .use = CHUNK_FAST};
        if (!follow_either(lists, list))
            return error_again(err, "a fast bin of the arena at %#lx leads astray", arena);
    }
    return true;
}

// Each cached block has the same key in its second word. Before links were masked, it was the cache's
// address.
static bool share_key(struct lists *lists, uint64_t head, uint64_t cache)
{
    uint64_t key = space_word(lists->space, head + WORD), last = head;
    vec_each (index, &lists->members) {
        last = blocks_address(lists->blocks, *index);
        if (space_word(lists->space, last + WORD) != key)
            return false;
    }
    return space_word(lists->space, last) ? key != 0 : key == cache;
}

static void mark_if_cache(struct lists *lists, uint64_t cache, const struct cache_layout *layout)
{
    for (size_t bin = 0; bin < CACHE_BINS; bin++) {
        struct list list = {.head = *space_stream(lists->space, cache + layout->entries_at + bin * WORD),
                            .block_bytes = bin_block_bytes(bin),
                            .limit = CACHE_COUNT_MAX,
                            .use = CHUNK_CACHED};
        if (list.head % CHUNK_ALIGN)
            return;
        if (list.head && follow_either(lists, list) && !share_key(lists, list.head, cache))
            unmark(lists);
    }
}

bool glibc_find_cached(const struct heap *heap, struct space *space, uint8_t *uses, struct error *err)
{
    struct lists lists = {.blocks = &heap->blocks, .space = space, .uses = uses};
    bool ok = true;
    vec_each (arena, &heap->arenas)
        ok = ok && mark_fast_bins(&lists, arena->address, err);
    for (uint32_t i = 0; ok && i < blocks_count(&heap->blocks); i++)
        for (const struct cache_layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++)
            if (blocks_size(&heap->blocks, i) == layout->block_bytes)
                mark_if_cache(&lists, blocks_address(&heap->blocks, i), layout);
    vec_deinit(&lists.members);
    return ok;
}
