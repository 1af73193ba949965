// Which of the blocks in mimalloc's pages are free.
#pragma once

#include "allocators/mimalloc/survey.h"

#define PAGES_A_STEP 64 // between reports of progress

// A bit for each block of each page's capacity, from the page's `free_bits` on.
struct free_blocks {
    VEC(uint64_t) words;
    uint64_t torn_page; // the descriptor of the first page whose lists contradict it, or 0
    bool saw_change;    // a page was different when it was read again
};

// Follows every free list, and may update the survey's pages. False if it was cancelled.
bool free_blocks_find(struct free_blocks *found, struct survey *survey, struct space *space);

static inline bool free_blocks_has(const struct free_blocks *found, const struct page *page, uint32_t index)
{
    return found->words.items[page->free_bits + index / 64] >> index % 64 & 1;
}

uint32_t free_blocks_count(const struct free_blocks *found, const struct page *page);
