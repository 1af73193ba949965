#include "proc/peek.h"

#include "base/text.h"
#include "proc/own_memory.h"

#include <string.h>

#define CACHED_PAGES 8191 // a prime, since heaps repeat at powers of two
#define FEW_PAGES 509     // where memory is short
#define CACHED_GROUPS 1021
#define GROUP_PAGES 64

struct peek_cache {
    uint64_t page_count;
    struct {
        uint64_t number;
        bool readable;
    } pages[CACHED_PAGES];
    struct {
        uint64_t number, entries[GROUP_PAGES];
    } groups[CACHED_GROUPS]; // of pagemap entries
    uint8_t bytes[CACHED_PAGES][PAGE_BYTES];
};

bool peek_open(struct peek *peek, const struct process *process, const struct memory *memory,
               struct error *err)
{
    *peek = (struct peek){.memory = memory, .pagemap.fd = -1, .cache = xcalloc(1, sizeof *peek->cache)};
    peek->cache->page_count = own_memory_allows(2 * sizeof *peek->cache) ? CACHED_PAGES : FEW_PAGES;
    return maps_read(&peek->maps, process, err) && pagemap_open(&peek->pagemap, process, err);
}

void peek_close(struct peek *peek)
{
    maps_deinit(&peek->maps);
    pagemap_close(&peek->pagemap);
    free(TAKE(peek->cache));
}

// A division by a constant is a multiplication.
static uint64_t place_of(const struct peek_cache *cache, uint64_t page)
{
    return cache->page_count == CACHED_PAGES ? page % CACHED_PAGES : page % FEW_PAGES;
}

static bool is_resident(struct peek *peek, uint64_t page)
{
    uint64_t number = page / GROUP_PAGES;
    __auto_type group = &peek->cache->groups[number % CACHED_GROUPS];
    // A page that was absent may have been written since.
    if (group->number != number || !(group->entries[page % GROUP_PAGES] & PAGEMAP_PRESENT)) {
        group->number = number;
        if (!pagemap_read(&peek->pagemap, number * GROUP_PAGES * PAGE_BYTES, group->entries, GROUP_PAGES))
            memset(group->entries, 0, sizeof group->entries);
    }
    uint64_t entry = group->entries[page % GROUP_PAGES];
    peek->swapped |= (entry & (PAGEMAP_SWAPPED | PAGEMAP_GUARD)) == PAGEMAP_SWAPPED;
    return entry & PAGEMAP_PRESENT;
}

static bool fetch(struct peek *peek, uint64_t page, uint8_t *bytes)
{
    const struct mapping *mapping = maps_find(&peek->maps, page * PAGE_BYTES);
    if (mapping && (mapping->shared || text_starts(mapping->path, "/dev/")))
        return false;
    return is_resident(peek, page) && memory_read(peek->memory, page * PAGE_BYTES, bytes, PAGE_BYTES);
}

static const uint8_t *bytes_at(struct peek *peek, uint64_t address)
{
    struct peek_cache *cache = peek->cache;
    uint64_t page = address / PAGE_BYTES, index = place_of(cache, page);
    if (!page || address >> 47)
        return NULL;
    if (cache->pages[index].number != page) {
        cache->pages[index].number = page;
        cache->pages[index].readable = fetch(peek, page, cache->bytes[index]);
    }
    return cache->pages[index].readable ? cache->bytes[index] + address % PAGE_BYTES : NULL;
}

bool peek_read(struct peek *peek, uint64_t address, void *buffer, size_t size)
{
    bool whole = true;
    for (size_t done = 0, part; done < size; done += part) {
        const uint8_t *bytes = bytes_at(peek, address + done);
        part = MIN(size - done, PAGE_BYTES - (address + done) % PAGE_BYTES);
        if (bytes)
            memcpy((uint8_t *)buffer + done, bytes, part);
        else
            memset((uint8_t *)buffer + done, 0, part);
        whole &= bytes != NULL;
    }
    return whole;
}

uint64_t peek_number(struct peek *peek, uint64_t address, size_t size)
{
    const uint8_t *bytes = address & (size - 1) ? NULL : bytes_at(peek, round_down(address, 8));
    uint64_t word = 0;
    if (bytes)
        memcpy(&word, bytes, sizeof word);
    return word >> address % 8 * 8 & UINT64_MAX >> (64 - 8 * size);
}

void peek_forget(struct peek *peek, uint64_t address, size_t size)
{
    for (uint64_t page = address / PAGE_BYTES; page <= (address + size - 1) / PAGE_BYTES; page++)
        peek->cache->pages[place_of(peek->cache, page)].number = 0;
}
