#include "memory/page_store.h"

#include "base/page.h"
#include "memory/scan_step.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

#define UNIT PAGE_BYTES_MIN
#define CHUNK_UNITS (STORE_CHUNK_BYTES / UNIT)
#define BATCH_MIN_BYTES (16 * UNIT) // less is not worth the question whether it is shared

struct chunk {
    uint8_t *bytes; // only what is written takes memory
    bool held[CHUNK_UNITS];
};

// Ranges within one chunk.
struct batch {
    struct chunk *chunk;
    const struct range *ranges;
    size_t count;
    uint64_t bytes;
};

static struct chunk *chunk_at(const struct page_store *store, uint64_t address)
{
    return map_get(&store->chunks, address / STORE_CHUNK_BYTES);
}

static size_t unit_of(uint64_t address)
{
    return address % STORE_CHUNK_BYTES / UNIT;
}

static uint64_t end_in_chunk(uint64_t address, uint64_t end)
{
    return MIN(end, round_up(address + 1, STORE_CHUNK_BYTES));
}

void page_store_forget(struct page_store *store, struct range range)
{
    for (uint64_t at = range.start, end; at < range.end; at = end) {
        struct chunk *chunk = chunk_at(store, at);
        end = end_in_chunk(at, range.end);
        if (chunk)
            memset(chunk->held + unit_of(at), false, (end - at) / UNIT);
    }
}

// The first address from `at` on whose page is `held`, or is not; else `end`, which is in the same chunk.
static uint64_t next_page(const struct chunk *chunk, uint64_t at, uint64_t end, bool held)
{
    if (!chunk)
        return held ? end : at;
    const bool *first = chunk->held + unit_of(at), *found = memchr(first, held, (end - at) / UNIT);
    return found ? at + (uint64_t)(found - first) * UNIT : end;
}

void page_store_list_missing(const struct page_store *store, struct range range, range_list *missing)
{
    for (uint64_t at = range.start; at < range.end;) {
        const struct chunk *chunk = chunk_at(store, at);
        uint64_t end = end_in_chunk(at, range.end), start = next_page(chunk, at, end, false);
        at = next_page(chunk, start, end, true);
        if (start < at)
            vec_push(missing, (struct range){start, at});
    }
}

// NULL if we are out of address space.
static struct chunk *add_chunk(struct page_store *store, uint64_t address, bool dense)
{
    void *bytes = mmap(NULL, STORE_CHUNK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    // A larger huge page would span the neighbours, which may stay empty.
    bool wants_huge_page = dense && huge_page_bytes() <= STORE_CHUNK_BYTES;
    madvise(bytes, STORE_CHUNK_BYTES, wants_huge_page ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    struct chunk *chunk = xcalloc(1, sizeof *chunk);
    chunk->bytes = bytes;
    map_put(&store->chunks, address / STORE_CHUNK_BYTES, chunk);
    return chunk;
}

static bool is_exclusive(const struct page_store *store, const struct batch *batch)
{
    uint64_t entries[CHUNK_UNITS], page = store->source->page_bytes;
    struct range all = {batch->ranges[0].start, batch->ranges[batch->count - 1].end};
    if (!pagemap_read(store->pagemap, all.start, entries, range_bytes(all) / page))
        return false;
    for (size_t i = 0; i < batch->count; i++)
        for (uint64_t at = batch->ranges[i].start; at < batch->ranges[i].end; at += page)
            if (!(entries[(at - all.start) / page] & PAGEMAP_EXCLUSIVE))
                return false;
    return true;
}

// process_vm_readv() is several times as fast as /proc/PID/mem, which decides whether we catch up with a
// process that writes. But it would unshare a copy-on-write page.
static bool read_at_once(const struct page_store *store, const struct batch *batch)
{
    struct iovec ours[CHUNK_UNITS], theirs[CHUNK_UNITS];
    if (batch->bytes < BATCH_MIN_BYTES || !is_exclusive(store, batch))
        return false;
    for (size_t i = 0; i < batch->count; i++) {
        struct range range = batch->ranges[i];
        ours[i] = (struct iovec){batch->chunk->bytes + range.start % STORE_CHUNK_BYTES, range_bytes(range)};
        theirs[i] = (struct iovec){(void *)range.start, range_bytes(range)};
    }
    return process_vm_readv(store->source->process->pid, ours, batch->count, theirs, batch->count, 0) ==
           (ssize_t)batch->bytes;
}

static void fetch_batch(const struct page_store *store, const struct batch *batch)
{
    bool done = read_at_once(store, batch);
    for (const struct range *range = batch->ranges; range < batch->ranges + batch->count; range++)
        for (uint64_t at = range->start, got; at < range->end; at += got ?: UNIT) {
            uint8_t *bytes = batch->chunk->bytes + at % STORE_CHUNK_BYTES;
            got = done ? range->end - at
                       : round_down(memory_read_some(store->source, at, bytes, range->end - at), UNIT);
            memset(batch->chunk->held + unit_of(at), true, got / UNIT);
        }
}

bool page_store_fetch(struct page_store *store, const range_list *missing, struct error *err)
{
    for (size_t first = 0; first < missing->count;) {
        struct batch batch = {.ranges = missing->items + first};
        uint64_t start = batch.ranges->start, end = end_in_chunk(start, UINT64_MAX);
        for (; first < missing->count && missing->items[first].start < end; first++, batch.count++)
            batch.bytes += range_bytes(missing->items[first]);
        if (!scan_step("copying memory", 0, 0))
            return error_cancelled(err);
        batch.chunk = chunk_at(store, start) ?: add_chunk(store, start, batch.bytes == STORE_CHUNK_BYTES);
        if (!batch.chunk)
            return error_errno(err, "cannot map memory for a copy");
        fetch_batch(store, &batch);
    }
    return true;
}

const uint8_t *page_store_find(const struct page_store *store, uint64_t address)
{
    const struct chunk *chunk = chunk_at(store, address);
    return chunk && chunk->held[unit_of(address)] ? chunk->bytes + address % STORE_CHUNK_BYTES : NULL;
}

void page_store_deinit(struct page_store *store)
{
    map_each (entry, &store->chunks) {
        munmap(((struct chunk *)entry->value)->bytes, STORE_CHUNK_BYTES);
        free(entry->value);
    }
    map_deinit(&store->chunks);
}
