// Freed chunks that still look used: those in an arena's fast bins and in a thread's cache.
#include "heap/glibc.h"

#define CACHE_BINS 64
#define CACHE_COUNT_MAX UINT16_MAX
#define FRESH_LINKS 256   // at the head of a list, where a running process changes it
#define BLOCKS_A_READ 128 // so many blocks are read in order in the time of one out of it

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
    uint64_t reads;        // of one link
    uint64_t *first_words; // of each block that a fast bin could hold; or NULL
    bool cancelled;
};

struct list {
    uint64_t head, block_bytes;
    uint64_t lead;  // how far before its block a link points
    uint64_t limit; // members
    enum chunk_use use;
    bool masked;
};

static uint64_t bin_block_bytes(size_t bin)
{
    return CHUNK_MIN + bin * CHUNK_ALIGN - WORD;
}

static void read_first_words(struct lists *lists)
{
    uint32_t count = blocks_count(lists->blocks);
    lists->first_words = heap_table_create(count * WORD);
    for (uint32_t i = 0; i < count && !lists->cancelled; i++) {
        lists->cancelled = i % BLOCKS_A_STEP == 0 && !heap_step("reading free lists", i, count);
        if (blocks_size(lists->blocks, i) < bin_block_bytes(FAST_BINS))
            lists->first_words[i] = *space_stream(lists->space, blocks_address(lists->blocks, i));
    }
}

// A program that has torn down a large tree leaves millions of chunks in a fast bin, in no order, and each
// link would take two system calls. Once that has cost as much as a pass over the heap, make the pass.
static uint64_t read_link(struct lists *lists, const struct list *list, uint32_t index, uint64_t address)
{
    bool deep = list->use == CHUNK_FAST && lists->members.count > FRESH_LINKS;
    if (deep && !lists->first_words && ++lists->reads > blocks_count(lists->blocks) / BLOCKS_A_READ)
        read_first_words(lists);
    if (lists->members.count % BLOCKS_A_STEP == 0)
        lists->cancelled |= !heap_step("following free lists", lists->members.count, 0);
    return deep && lists->first_words ? lists->first_words[index] : space_word(lists->space, address);
}

static void unmark(struct lists *lists)
{
    vec_each (index, &lists->members)
        lists->uses[*index] = CHUNK_USED;
}

// Marks the members, if every link leads to a new block of the right size and the list ends.
static bool follow(struct lists *lists, struct list list)
{
    lists->members.count = 0;
    for (uint64_t link = list.head; link && !lists->cancelled;) {
        uint64_t address = link + list.lead;
        uint32_t index = blocks_find(lists->blocks, address);
        if (index == NO_BLOCK || blocks_address(lists->blocks, index) != address || lists->uses[index] ||
            blocks_size(lists->blocks, index) != list.block_bytes || lists->members.count == list.limit) {
            unmark(lists);
            return false;
        }
        lists->uses[*vec_push(&lists->members, index)] = list.use;
        link = read_link(lists, &list, index, address) ^ (list.masked ? link_mask(address) : 0);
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
    free(lists.first_words);
    return lists.cancelled ? error_set(err, "cancelled") : ok;
}
