// Copies of a live process's pages, in our own memory.
#pragma once

#include "base/map.h"
#include "memory/memory.h"

#define STORE_CHUNK_BYTES (2 * MIB) // pages are kept and fetched by aligned chunks

// The caller sets the first two members.
struct page_store {
    const struct memory *source;
    const struct pagemap *pagemap;
    struct map chunks;
};

// Every range is of whole pages.
void page_store_forget(struct page_store *store, struct range range);
// Appends the parts of `range` that have no copy. None crosses from one chunk into the next.
void page_store_list_missing(const struct page_store *store, struct range range, range_list *missing);
// Copies such parts, which rise. A page that cannot be read stays missing.
bool page_store_fetch(struct page_store *store, const range_list *missing, struct error *err);
// The copy from `address` to the end of its PAGE_BYTES_MIN, or NULL.
const uint8_t *page_store_find(const struct page_store *store, uint64_t address);
void page_store_deinit(struct page_store *store);
