#include "memory/space.h"

#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define WINDOW_PAGES 64UL
#define CACHE_PAGES 509UL
#define STEP_BYTES (16 * MIB)

struct cached_page {
    uint64_t end; // 0 in an unused one
    uint8_t bytes[PAGE_BYTES];
};

bool space_open(struct space *space, const struct process *process, struct modules *modules, bool swap_in,
                struct error *err)
{
    *space = (struct space){.modules = modules,
                            .memory = {-1},
                            .pagemap = {.fd = -1},
                            .swap_in = swap_in,
                            .window_words = xcalloc(WINDOW_PAGES, PAGE_BYTES),
                            .cache = xcalloc(CACHE_PAGES, sizeof *space->cache)};
    if (!memory_open(&space->memory, process, O_RDONLY, err) ||
        !pagemap_open(&space->pagemap, process, err) || !smaps_read(&space->smaps, process, err))
        return false;
    agent_mappings_find(&space->smaps.maps, &space->agent_mappings);
    vec_each (mapping, &space->smaps.maps.list)
        if (!agent_mappings_at(&space->agent_mappings, mapping->start))
            space->swap_bytes += smaps_usage(&space->smaps, mapping)->swap_bytes;
    return true;
}

void space_close(struct space *space)
{
    if (!space->cache)
        return;
    memory_close(&space->memory);
    pagemap_close(&space->pagemap);
    smaps_deinit(&space->smaps);
    vec_deinit(&space->agent_mappings);
    free(space->window_words);
    free(space->cache);
    *space = (struct space){0};
}

// A page that is being moved to another frame looks swapped too, and is safe to read.
static bool may_read(struct space *space, uint64_t entry)
{
    if (entry & PAGEMAP_PRESENT)
        return true;
    if (!(entry & PAGEMAP_SWAPPED) || entry & PAGEMAP_GUARD)
        return false;
    bool refused = space->swap_bytes && !space->swap_in;
    space->missed_swap |= refused;
    return !refused;
}

// Gives a bit for each page that was there, and leaves the others as they are. Past the deadline none is.
static uint64_t read_pages(struct space *space, uint64_t address, size_t count, uint8_t *bytes)
{
    uint64_t entries[WINDOW_PAGES], present = 0;
    if (scan_is_overdue() || !pagemap_read(&space->pagemap, address, entries, count))
        return 0;
    for (size_t first = 0, pages; first < count; first += pages ?: 1) {
        for (pages = 0; first + pages < count && may_read(space, entries[first + pages]);)
            pages++;
        uint64_t offset = first * PAGE_BYTES;
        if (pages)
            pages = memory_read_some(&space->memory, address + offset, bytes + offset, pages * PAGE_BYTES) /
                    PAGE_BYTES;
        present |= pages ? UINT64_MAX >> (WINDOW_PAGES - pages) << first : 0;
    }
    return present;
}

static void read_from_file(const struct space *space, uint64_t page, uint8_t *bytes)
{
    const struct mapping *mapping = maps_find(&space->smaps.maps, page);
    struct module *module = mapping && mapping->inode ? modules_at(space->modules, page) : NULL;
    memset(bytes, 0, PAGE_BYTES);
    if (!module)
        return;
    module_symtab(module); // opens the file
    if (pread(module->fd, bytes, PAGE_BYTES, (off_t)(mapping->offset + page - mapping->start)) < 0)
        memset(bytes, 0, PAGE_BYTES);
}

static const uint8_t *cached(struct space *space, uint64_t page)
{
    struct cached_page *slot = &space->cache[page / PAGE_BYTES % CACHE_PAGES];
    if (slot->end != page + PAGE_BYTES && !read_pages(space, page, 1, slot->bytes))
        read_from_file(space, page, slot->bytes);
    slot->end = page + PAGE_BYTES;
    return slot->bytes;
}

void space_read(struct space *space, uint64_t address, void *buffer, size_t size)
{
    for (size_t done = 0, ours; done < size; done += ours) {
        uint64_t offset = (address + done) % PAGE_BYTES;
        ours = MIN(size - done, PAGE_BYTES - offset);
        memcpy((uint8_t *)buffer + done, cached(space, address + done - offset) + offset, ours);
    }
}

uint64_t space_word(struct space *space, uint64_t address)
{
    uint64_t word;
    space_read(space, address, &word, sizeof word);
    return word;
}

void space_forget(struct space *space)
{
    for (size_t i = 0; i < CACHE_PAGES; i++)
        space->cache[i].end = 0;
}

// The window widens while the reader goes straight on, and closes when it jumps.
void space_slide(struct space *space, uint64_t address)
{
    uint64_t start = round_down(address, PAGE_BYTES);
    size_t before = range_bytes(space->window) / PAGE_BYTES;
    size_t pages = before && start == space->window.end ? MIN(2 * before, WINDOW_PAGES) : 1;
    uint8_t *bytes = (uint8_t *)space->window_words;
    uint64_t present = read_pages(space, start, pages, bytes), within = UINT64_MAX >> (WINDOW_PAGES - pages);
    for (uint64_t stale = space->window_filled & within & ~present; stale; stale &= stale - 1)
        memset(bytes + (size_t)__builtin_ctzl(stale) * PAGE_BYTES, 0, PAGE_BYTES);
    space->window_filled = (space->window_filled & ~within) | present;
    space->window = (struct range){start, start + pages * PAGE_BYTES};
}

static void scan_all(struct space *space, struct range range, word_visitor *visit, void *context)
{
    for (uint64_t at = range.start, end; at < range.end; at = end) {
        const uint64_t *words = space_stream(space, at);
        uint64_t filled = space->window_filled >> (at - space->window.start) / PAGE_BYTES;
        uint64_t others = filled & 1 ? ~filled : filled,
                 alike = others ? (uint64_t)__builtin_ctzl(others) : WINDOW_PAGES;
        end = MIN(MIN(range.end, space->window.end), round_down(at, PAGE_BYTES) + alike * PAGE_BYTES);
        if (filled & 1)
            visit(context, at, words, (end - at) / WORD);
    }
}

bool space_scan(struct space *space, struct range range, word_visitor *visit, void *context)
{
    if (range_bytes(range) <= WINDOW_PAGES * PAGE_BYTES) {
        scan_all(space, range, visit, context);
        return true;
    }
    if (scan_is_overdue())
        return false;
    scoped_vec page_runs runs = {0};
    if (!pagemap_runs(&space->pagemap, range.start, range.end, &runs))
        vec_push(&runs, (struct page_run){.start = range.start, .end = range.end});
    vec_each (run, &runs) {
        uint64_t end = run->kind == RUN_ZERO ? 0 : MIN(run->end, range.end);
        for (uint64_t at = MAX(run->start, range.start); at < end; at += STEP_BYTES) {
            if (end - at > STEP_BYTES && !scan_step("scanning memory", at - range.start, range_bytes(range)))
                return false;
            scan_all(space, (struct range){at, MIN(at + STEP_BYTES, end)}, visit, context);
        }
    }
    return true;
}

// A private page that was never written holds no pointer; one that was may have been made read-only since.
uint64_t space_pointer_bytes(const struct space *space, const struct mapping *mapping)
{
    if (!mapping)
        return 0;
    const struct mapping_usage *usage = smaps_usage(&space->smaps, mapping);
    uint64_t hidden = usage->swap_bytes + usage->hugetlb_private_bytes + usage->hugetlb_shared_bytes;
    if (!mapping->shared)
        return usage->anonymous_bytes + hidden ? usage->rss_bytes + hidden : 0;
    bool device = text_starts(mapping->path, "/dev/") && !mapping_is_shared_memory(mapping);
    return mapping->writable && !device ? usage->rss_bytes + hidden : 0;
}

uint64_t space_anonymous_bytes(const struct space *space)
{
    uint64_t bytes = 0;
    vec_each (usage, &space->smaps.usage)
        bytes += usage->anonymous_bytes + usage->swap_bytes;
    return bytes;
}

bool mapping_is_shared_memory(const struct mapping *mapping)
{
    const char *const prefixes[] = {"/dev/zero", "/dev/shm/", "/SYSV", "/memfd:", "[anon_shmem:"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts(mapping->path, prefixes[i]))
            return true;
    return false;
}
