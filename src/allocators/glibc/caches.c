// Freed chunks that still look used: those in an arena's fast bins and in a thread's cache.
#include "allocators/glibc/layout.h"
#include "proc/own_memory.h"

#define SMALL_CACHE_BINS 64 // one for each size; each further bin holds the sizes of one power of two
#define CACHE_COUNT_MAX UINT16_MAX
#define FRESH_LINKS 256        // at the head of a list, where a running process changes it
#define BYTES_A_READ (8 * KIB) // so much is walked in order in the time of one read out of it

// A thread's cache is a block like any other: a count for each bin, then a pointer for each.
// It is known by its lists, so no thread has to be stopped to find it.
static const struct cache_layout {
    uint64_t block_bytes, bins, count_bytes;
} layouts[] = {
    {.block_bytes = 0x248, .bins = 64, .count_bytes = 1}, // since glibc 2.26
    {.block_bytes = 0x288, .bins = 64, .count_bytes = 2}, // since 2.30
    {.block_bytes = 0x2f8, .bins = 76, .count_bytes = 2}, // since 2.42
    {.block_bytes = 0x308, .bins = 76, .count_bytes = 2}, // 2.43, where the size is rounded up twice
};

struct lists {
    struct glibc_heap *heap;
    struct space *space;
    uint64_t reads_left; // of one link, before a pass over the heap is cheaper
    // From that pass: the blocks that a fast bin could hold, and the first word of each.
    struct blocks small;
    VEC(uint64_t) first_words;
    bool cancelled;
};

struct list {
    uint64_t head;
    struct range sizes; // of its members' blocks
    uint64_t lead;      // how far before its block a link points
    uint64_t limit;     // members
    bool masked;
};

static uint64_t bin_block_bytes(size_t bin)
{
    return CHUNK_MIN + bin * CHUNK_ALIGN - WORD;
}

static struct range bin_sizes(size_t bin)
{
    if (bin < SMALL_CACHE_BINS)
        return (struct range){bin_block_bytes(bin), bin_block_bytes(bin) + 1};
    return (struct range){(KIB << (bin - SMALL_CACHE_BINS)) - WORD,
                          (2 * KIB << (bin - SMALL_CACHE_BINS)) - WORD};
}

static uint64_t block_bytes_at(struct space *space, uint64_t address)
{
    return (space_word(space, address - WORD) & ~CHUNK_FLAGS) - WORD;
}

static void note_small(void *context, const struct segment *segment, uint64_t chunk, uint64_t size,
                       bool in_use)
{
    struct lists *lists = context;
    if (!in_use || segment->kind == SEGMENT_MAPPED || size - WORD >= bin_block_bytes(FAST_BINS))
        return;
    blocks_add(&lists->small, chunk + CHUNK_HEADER, size - WORD);
    vec_push(&lists->first_words, *space_stream(lists->space, chunk + CHUNK_HEADER));
}

static uint64_t arena_bytes(const struct glibc_heap *heap)
{
    uint64_t bytes = 0;
    vec_each (arena, &heap->arenas)
        bytes += arena->system_bytes;
    return bytes;
}

// A program that has torn down a large tree leaves millions of chunks in a fast bin, in no order, and each
// link would take two system calls. Once that has cost as much as a pass over the heap, we make the pass.
static void read_first_words(struct lists *lists)
{
    if (!own_memory_allows(arena_bytes(lists->heap) / CHUNK_MIN * 3 * WORD))
        return;
    large_table_reserve(&lists->first_words);
    glibc_walk_chunks((struct chunk_walk){.heap = lists->heap,
                                          .space = lists->space,
                                          .activity = "reading free lists",
                                          .visit = note_small,
                                          .context = lists,
                                          .err = ERROR_LOGGED});
    blocks_index(&lists->small);
}

// False unless a block of the list's size starts at `address`. `place` counts from the list's head.
static bool read_link(struct lists *lists, const struct list *list, uint64_t address, uint64_t place,
                      uint64_t *link)
{
    bool deep = place > FRESH_LINKS && list->lead;
    if (deep && lists->reads_left && !--lists->reads_left)
        read_first_words(lists);
    if (place % BLOCKS_A_STEP == BLOCKS_A_STEP - 1)
        lists->cancelled |= !scan_step("following free lists", place, 0);
    uint32_t index = deep ? blocks_find(&lists->small, address) : NO_BLOCK;
    uint64_t mask = list->masked ? link_mask(address) : 0;
    if (index != NO_BLOCK) {
        *link = lists->first_words.items[index] ^ mask;
        return blocks_address(&lists->small, index) == address &&
               range_holds(list->sizes, blocks_size(&lists->small, index));
    }
    *link = space_word(lists->space, address) ^ mask;
    return range_holds(list->sizes, block_bytes_at(lists->space, address));
}

// The segment in which a block could start at `address`, or NULL.
static struct segment *segment_for(const struct lists *lists, uint64_t address)
{
    struct segment *segment = (struct segment *)glibc_segment_at(lists->heap, address);
    if (segment && segment->kind == SEGMENT_MAPPED)
        return address == segment->first + CHUNK_HEADER ? segment : NULL;
    return segment && address % CHUNK_ALIGN == 0 && address - CHUNK_HEADER >= segment->first &&
                   address - CHUNK_HEADER < segment->last
               ? segment
               : NULL;
}

static void toggle_freed(struct segment *segment, uint64_t chunk)
{
    uint64_t bit = (chunk - segment->range.start) / CHUNK_MIN;
    segment->freed = segment->freed ?: xcalloc(range_bytes(segment->range) / CHUNK_MIN / 64 + 1, WORD);
    segment->freed[bit / 64] ^= 1ULL << bit % 64;
}

// Marks members for as long as every link leads to a new block of the right size, and adds them to `members`
// unless that is NULL. Gives their number; `*ended` says whether the list ended properly.
static uint64_t follow(struct lists *lists, struct list list, range_list *members, bool *ended)
{
    uint64_t count = 0, link = list.head;
    for (; link && count < list.limit && !lists->cancelled; count++) {
        uint64_t address = link + list.lead, next = 0;
        struct segment *segment = segment_for(lists, address);
        if (!segment || (list.lead && segment->kind == SEGMENT_MAPPED) ||
            chunk_is_freed(segment, address - CHUNK_HEADER) ||
            !read_link(lists, &list, address, count, &next))
            break;
        toggle_freed(segment, address - CHUNK_HEADER);
        if (members)
            vec_push(members, (struct range){address, address + block_bytes_at(lists->space, address)});
        link = next;
    }
    *ended = !link;
    return count;
}

// Since glibc 2.32 links are masked, which leaves hardly any of them a block's address, and none of them 0.
static bool is_masked(struct lists *lists, struct list list)
{
    uint64_t address = list.head + list.lead, word = space_word(lists->space, address);
    uint64_t link = word ^ link_mask(address), ignored = 0;
    return word && (!link || (segment_for(lists, link + list.lead) &&
                              read_link(lists, &list, link + list.lead, 0, &ignored)));
}

int64_t glibc_mark_fast_bins(struct glibc_heap *heap, struct space *space, bool tolerant, struct error *err)
{
    struct lists lists = {.heap = heap, .space = space, .reads_left = arena_bytes(heap) / BYTES_A_READ + 1};
    int64_t marked = 0;
    for (size_t i = 0;
         heap->layout != ARENA_NO_FAST_BINS && marked >= 0 && i < heap->arenas.count * FAST_BINS; i++) {
        uint64_t arena = heap->arenas.items[i / FAST_BINS].address, bin = i % FAST_BINS;
        if (!bin)
            space_forget_all(space); // in a running process the lists are good only while they are fresh
        struct list list = {
            .head = space_word(space, heap->arenas.items[i / FAST_BINS].state - (FAST_BINS - bin) * WORD),
            .sizes = bin_sizes(bin),
            .lead = CHUNK_HEADER,
            .limit = BLOCKS_MAX};
        bool ended = true;
        list.masked = list.head && is_masked(&lists, list);
        marked += (int64_t)follow(&lists, list, NULL, &ended);
        if (!ended && !lists.cancelled)
            error_again(err, "a fast bin of the arena at %#lx leads astray", arena);
        if (lists.cancelled)
            error_cancelled(err);
        if (lists.cancelled || (!ended && !heap_tolerate(heap->common, tolerant, err)))
            marked = -1;
    }
    blocks_deinit(&lists.small);
    vec_deinit(&lists.first_words);
    return marked;
}

static const struct cache_layout *layout_of(uint64_t block_bytes)
{
    for (const struct cache_layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++)
        if (layout->block_bytes == block_bytes)
            return layout;
    return NULL;
}

bool glibc_may_be_cache(const struct glibc_heap *heap, uint64_t block_bytes)
{
    return heap->has_caches && layout_of(block_bytes);
}

// Each cached block has the same key in its second word. Before links were masked, it was the cache's
// address.
static bool share_key(struct space *space, const struct range *members, size_t count, uint64_t cache)
{
    uint64_t key = space_word(space, members[0].start + WORD);
    for (size_t i = 1; i < count; i++)
        if (space_word(space, members[i].start + WORD) != key)
            return false;
    return space_word(space, members[count - 1].start) ? key != 0 : key == cache;
}

// Before glibc 2.29 there is no key, and only the cache's own count tells its list from any other.
static bool is_bin(struct space *space, struct range cache, size_t bin, const struct range *members,
                   size_t count)
{
    return layout_of(range_bytes(cache))->count_bytes == 1
               ? space_number(space, cache.start + bin, 1) == count
               : share_key(space, members, count, cache.start);
}

void glibc_mark_cache(struct glibc_heap *heap, struct space *space, struct range block, range_list *cached)
{
    struct lists lists = {.heap = heap, .space = space};
    const struct cache_layout *layout = layout_of(range_bytes(block));
    uint64_t entries = block.start + layout->bins * layout->count_bytes;
    for (size_t bin = 0; bin < layout->bins; bin++) {
        struct list list = {.head = *space_stream(space, entries + bin * WORD),
                            .sizes = bin_sizes(bin),
                            .limit = CACHE_COUNT_MAX};
        if (list.head % CHUNK_ALIGN)
            return;
        size_t first = cached->count;
        bool ended = true;
        list.masked = segment_for(&lists, list.head) && is_masked(&lists, list);
        size_t count = follow(&lists, list, cached, &ended);
        if (!count || (ended && is_bin(space, block, bin, cached->items + first, count)))
            continue;
        for (; cached->count > first; cached->count--) {
            uint64_t address = cached->items[cached->count - 1].start;
            toggle_freed(segment_for(&lists, address), address - CHUNK_HEADER);
        }
    }
}
