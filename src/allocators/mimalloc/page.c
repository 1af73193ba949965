#include "allocators/mimalloc/page.h"

#include <string.h>

#define LIST_FLAGS 3                // in the head of LIST_REMOTE
#define NARROW_SIZE_LIMIT (2 * GIB) // in a size of 32 bits, it stands for the whole page

struct page_descriptor page_descriptor_read(struct space *space, const struct page_layout *layout,
                                            uint64_t address)
{
    struct page_descriptor descriptor = {.address = address};
    space_read(space, address, descriptor.bytes, layout->bytes);
    return descriptor;
}

uint64_t page_field(const struct page_descriptor *descriptor, unsigned offset, unsigned width)
{
    uint64_t value = 0;
    memcpy(&value, descriptor->bytes + offset, width);
    return value;
}

static uint64_t first_block(const struct page *page, const struct page_layout *layout,
                            const struct page_descriptor *descriptor)
{
    uint64_t size = page->block_bytes;
    switch (layout->start_rule) {
    case START_POINTER:
        return page_field(descriptor, layout->start, WORD);
    case START_BYTES:
        return descriptor->address + page_field(descriptor, layout->start, WORD);
    case START_WORDS:
        return descriptor->address + page_field(descriptor, layout->start, sizeof(uint32_t)) * WORD;
    case START_FIXED_GAP:
        return page->range.start + (size <= KIB ? 384 : 0);
    case START_BLOCK_GAP:
        break;
    }
    return page->range.start + (size <= 64 ? 3 * size : size <= 512 ? size : 0);
}

static bool blocks_fit(const struct page *page, const struct page_layout *layout)
{
    if (!page->block_bytes || page->block_bytes % WORD || page->first_block % WORD ||
        !range_holds(page->range, page->first_block))
        return false;
    uint64_t room = (page->range.end - page->first_block) / page->block_bytes;
    // The count of blocks is the only check on a start that the descriptor does not state.
    return layout->start ? page->reserved <= room : page->reserved == room;
}

bool page_decode(struct page *page, const struct page_layout *layout,
                 const struct page_descriptor *descriptor)
{
    page->descriptor = descriptor->address;
    page->owner = page_field(descriptor, layout->owner, WORD);
    page->used = (uint16_t)page_field(descriptor, layout->used, sizeof page->used);
    page->capacity = (uint16_t)page_field(descriptor, layout->capacity, sizeof page->capacity);
    page->reserved = (uint16_t)page_field(descriptor, layout->reserved, sizeof page->reserved);
    if (!page->capacity)
        return !page->used;
    page->block_bytes = page_field(descriptor, layout->block_size, layout->block_size_width);
    if (layout->block_size_width < WORD && page->block_bytes == NARROW_SIZE_LIMIT)
        page->block_bytes = range_bytes(page->range);
    page->first_block = first_block(page, layout, descriptor);
    if (page->used > page->capacity || page->capacity > page->reserved || !blocks_fit(page, layout))
        return false;
    for (enum free_list list = 0; list < FREE_LISTS; list++) {
        page->lists[list] = page_field(descriptor, layout->lists[list], WORD);
        if (list == LIST_REMOTE)
            page->lists[list] &= ~(uint64_t)LIST_FLAGS;
        if (page->lists[list] && page_block_index(page, page->lists[list]) == NOT_A_BLOCK)
            return false;
    }
    return true;
}

bool page_differs(const struct page *a, const struct page *b)
{
    return a->used != b->used || a->capacity != b->capacity ||
           memcmp(a->lists, b->lists, sizeof a->lists) != 0;
}
