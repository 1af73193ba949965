// A thread that is stopped inside mimalloc has left most things in order. A block or a whole list that it has
// taken off a page looks live, and its registers keep that reachable. The rest is allowed for here, since in
// a stripped program nothing tells where mimalloc's code is.
#include "allocators/mimalloc/free_lists.h"

#define READS_OF_A_PAGE 3

static size_t word_count(const struct page *page)
{
    return (page->capacity + 63U) / 64;
}

// False if the block was free already.
static bool mark(struct free_blocks *found, const struct page *page, uint32_t index)
{
    if (free_blocks_has(found, page, index))
        return false;
    found->words.items[page->free_bits + index / 64] |= 1ULL << index % 64;
    return true;
}

uint32_t free_blocks_count(const struct free_blocks *found, const struct page *page)
{
    uint32_t count = 0;
    for (size_t i = 0; i < word_count(page); i++)
        count += (uint32_t)__builtin_popcountl(found->words.items[page->free_bits + i]);
    return count;
}

// Adds the blocks that it marks to `*count`. For a moment a list can run into another as they are joined, or
// hold blocks that the capacity is about to include.
static bool follow(struct free_blocks *found, struct space *space, const struct page *page, uint64_t block,
                   uint32_t *count)
{
    for (uint32_t steps = 0; block; block = space_word(space, block), steps++) {
        uint32_t index = page_block_index(page, block);
        if (index == NOT_A_BLOCK || steps == page->reserved)
            return false;
        *count += index < page->capacity && mark(found, page, index);
    }
    return true;
}

// `page` must be the last that has bits, if it has any.
static bool mark_page(struct free_blocks *found, struct space *space, const struct page *page)
{
    found->words.count = page->free_bits;
    for (size_t i = 0; i < word_count(page); i++)
        vec_push(&found->words, 0);
    uint32_t own = 0, remote = 0;
    bool ok = follow(found, space, page, page->lists[LIST_FREE], &own) &&
              follow(found, space, page, page->lists[LIST_LOCAL], &own) &&
              follow(found, space, page, page->lists[LIST_REMOTE], &remote);
    // malloc() and free() change a list and `used` in two steps.
    return ok && abs((int)own + page->used - page->capacity) <= 1;
}

// In a running process the blocks were read later than the descriptor.
static bool read_again(struct free_blocks *found, struct space *space, const struct page_layout *layout,
                       struct page *page)
{
    space_forget(space, page->descriptor, layout->bytes);
    if (page->reserved > 1)
        space_forget(space, page->first_block, page->reserved * page->block_bytes);
    struct page_descriptor descriptor = page_descriptor_read(space, layout, page->descriptor);
    struct page now = *page;
    bool ok = page_decode(&now, layout, &descriptor);
    found->saw_change |= !ok || page_differs(page, &now);
    if (ok)
        *page = now;
    return ok;
}

// Which blocks are live stays unknown, but the descriptor still tells how many.
static void guess_rest(struct free_blocks *found, const struct page *page)
{
    uint32_t live = page->capacity - free_blocks_count(found, page);
    for (uint32_t index = page->capacity; live > page->used;)
        live -= mark(found, page, --index);
    found->torn_page = found->torn_page ?: page->descriptor;
}

// In version 2, the first block that another thread frees in a full page goes to the page's owner.
static void mark_delayed(struct free_blocks *found, struct space *space, const struct survey *survey,
                         const struct page *first)
{
    uint64_t head = first->owner + survey->delayed_list;
    space_forget(space, head, WORD);
    for (uint64_t block = space_word(space, head); block; block = space_word(space, block)) {
        const struct page *page = range_find(&survey->pages, block);
        uint32_t index = page && page->capacity ? page_block_index(page, block) : NOT_A_BLOCK;
        if (index == NOT_A_BLOCK || index >= page->capacity || !mark(found, page, index)) {
            found->torn_page = found->torn_page ?: first->descriptor;
            return;
        }
    }
}

static void mark_all_delayed(struct free_blocks *found, struct space *space, struct survey *survey)
{
    struct map owners = {0};
    vec_each (page, &survey->pages) {
        if (page->owner && !map_get(&owners, page->owner)) {
            map_put(&owners, page->owner, page);
            mark_delayed(found, space, survey, page);
        }
    }
    map_deinit(&owners);
}

bool free_blocks_find(struct free_blocks *found, struct survey *survey, struct space *space)
{
    vec_each (page, &survey->pages) {
        size_t done = (size_t)(page - survey->pages.items);
        if (done % PAGES_A_STEP == 0 && !scan_step("following free lists", done, survey->pages.count))
            return false;
        page->free_bits = found->words.count;
        for (int reads = 1; !mark_page(found, space, page); reads++) {
            if (reads == READS_OF_A_PAGE || !read_again(found, space, survey->layout, page)) {
                guess_rest(found, page);
                break;
            }
        }
    }
    if (survey->delayed_list)
        mark_all_delayed(found, space, survey);
    return true;
}
