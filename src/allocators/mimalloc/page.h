// A mimalloc page: a run of slices that is cut into blocks of one size, and described by a mi_page_t.
#pragma once

#include "memory/space.h"

#define SLICE_BYTES (64 * KIB)
#define DESCRIPTOR_BYTES_MAX 128

// How to tell where a page's first block is.
enum start_rule {
    START_POINTER,
    START_BYTES,     // after the descriptor
    START_WORDS,     // after the descriptor, in 32 bits
    START_FIXED_GAP, // small blocks start 384 bytes into the page
    START_BLOCK_GAP, // small blocks start one or three blocks into the page
};

enum free_list {
    LIST_FREE,
    LIST_LOCAL,  // freed by the page's thread
    LIST_REMOTE, // freed by other threads, and still counted in `used`
    FREE_LISTS
};

// Offsets in mi_page_t, in a build that is neither secure nor for debugging.
struct page_layout {
    uint8_t bytes; // of the whole
    uint8_t lists[FREE_LISTS];
    uint8_t used, capacity, reserved; // 16 bits each
    uint8_t block_size, block_size_width;
    enum start_rule start_rule;
    uint8_t start;
    uint8_t owner;         // the thread's own heap, which is called a theap from version 3.2
    uint8_t thread, memid; // in version 3
};

struct page_descriptor {
    uint64_t address;
    uint8_t bytes[DESCRIPTOR_BYTES_MAX];
};

struct page {
    struct range range;
    uint64_t descriptor, owner;
    uint64_t first_block, block_bytes;
    uint64_t lists[FREE_LISTS];
    // The page has room for `reserved` blocks. The first `capacity` are `used` or in a free list; that is 0
    // while the page is being set up or released.
    uint16_t used, capacity, reserved;
    bool collected;   // `trim` releases it if it has no live block
    size_t free_bits; // from a walk: the index of its first word in `struct free_blocks`
};

struct page_descriptor page_descriptor_read(struct space *space, const struct page_layout *layout,
                                            uint64_t address);
uint64_t page_field(const struct page_descriptor *descriptor, unsigned offset, unsigned width);

// Fills in a page whose `range` is set. False if the descriptor cannot be that of a page there.
bool page_decode(struct page *page, const struct page_layout *layout,
                 const struct page_descriptor *descriptor);

// Whether a block was allocated or freed between two readings of a page.
bool page_differs(const struct page *a, const struct page *b);

#define NOT_A_BLOCK UINT32_MAX

// Which of the page's reserved blocks starts at `address`, or NOT_A_BLOCK.
static inline uint32_t page_block_index(const struct page *page, uint64_t address)
{
    uint64_t offset = address - page->first_block, index = offset / page->block_bytes;
    return index < page->reserved && index * page->block_bytes == offset ? (uint32_t)index : NOT_A_BLOCK;
}
