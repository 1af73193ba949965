#include "memory/space.h"

#include "base/text.h"
#include "memory/read_ahead.h"
#include "proc/own_cores.h"
#include "proc/own_memory.h"

#include <string.h>

#define UNIT PAGE_BYTES_MIN // the granularity of reads, whatever the size of a page
// Primes, since heaps repeat at powers of two.
#ifndef MANY_UNITS // `make fuzz` lowers them: under ASan every byte costs
#define MANY_UNITS 8191
#define FEW_UNITS 509
#endif
#define CACHED_GROUPS 1021
#define LONG_STREAM_BYTES (4 * MIB) // is likely to go on, and worth reading ahead
#define STEP_BYTES (16 * MIB)

struct page_cache {
    size_t unit_count;
    uint64_t end; // of the highest mapping; most numbers that are no address lie beyond
    struct {
        uint64_t number; // 0 in an unused one
        struct presence presence;
    } groups[CACHED_GROUPS]; // of PRESENCE_UNITS each
    struct {
        uint64_t number;
        bool readable;
    } units[MANY_UNITS];
    uint8_t bytes[][UNIT];
};

static struct page_cache *cache_create(bool large)
{
    size_t count = large && own_memory_allows(2 * MANY_UNITS * UNIT) ? MANY_UNITS : FEW_UNITS;
    struct page_cache *cache = xcalloc(1, sizeof *cache + count * UNIT);
    cache->unit_count = count;
    return cache;
}

bool space_open(struct space *space, struct modules *modules, struct space_options options, struct error *err)
{
    const struct memory *memory = options.copy ?: &modules->memory;
    *space = (struct space){.modules = modules,
                            .memory = memory,
                            .page_bytes = memory->page_bytes,
                            .buffer = window_create(),
                            .cache = cache_create(options.follows_pointers)};
    if (options.without_usage ? !memory_mappings(memory, &space->smaps.maps, err)
                              : !memory_usage(memory, &space->smaps, err))
        return false;
    vec_each (mapping, &space->smaps.maps.list)
        space->cache->end =
            (int64_t)mapping->end > 0 ? mapping->end : space->cache->end; // not the kernel's half
    agent_mappings_find(&space->smaps.maps, &space->agent_mappings);
    for (size_t i = 0; i < space->smaps.usage.count; i++)
        if (!agent_mappings_at(&space->agent_mappings, space->smaps.maps.list.items[i].start))
            space->swap_bytes += space->smaps.usage.items[i].swap_bytes;
    // A page that is being moved to another frame looks swapped too, and is safe to read.
    space->avoids_swap = !options.swap_in && (space->swap_bytes || options.without_usage);
    return true;
}

void space_close(struct space *space)
{
    read_ahead_destroy(space->ahead);
    smaps_deinit(&space->smaps);
    vec_deinit(&space->agent_mappings);
    free(space->buffer.words);
    free(space->cache);
    *space = (struct space){0};
}

static uint64_t readable_units(struct space *space, struct presence presence)
{
    space->missed_swap |= space->avoids_swap && presence.swapped;
    return presence.resident | (space->avoids_swap ? 0 : presence.swapped);
}

static bool is_readable(struct space *space, uint64_t unit)
{
    uint64_t number = unit / PRESENCE_UNITS + 1, bit = 1ULL << unit % PRESENCE_UNITS;
    __auto_type group = &space->cache->groups[number % CACHED_GROUPS];
    // A page that was absent may have been written since.
    if (group->number != number || !(group->presence.resident & bit)) {
        group->number = number;
        group->presence =
            memory_presence(space->memory, round_down(unit, PRESENCE_UNITS) * UNIT, PRESENCE_UNITS);
    }
    return readable_units(space, (struct presence){.resident = group->presence.resident & bit,
                                                   .swapped = group->presence.swapped & bit});
}

bool mapping_is_device(const struct mapping *mapping)
{
    return text_starts(mapping->path, "/dev/") && !mapping_is_shared_memory(mapping);
}

static bool read_from_file(const struct space *space, const struct mapping *mapping, uint64_t address,
                           uint8_t *bytes)
{
    struct module *module = mapping && mapping->inode ? modules_at(space->modules, address) : NULL;
    if (!module || !module_file(module))
        return false;
    memset(bytes, 0, UNIT);
    return pread(module->fd, bytes, UNIT, (off_t)(mapping->offset + address - mapping->start)) > 0;
}

static bool fetch(struct space *space, uint64_t unit, uint8_t *bytes)
{
    const struct mapping *mapping = maps_find(&space->smaps.maps, unit * UNIT);
    if (scan_is_overdue() || (mapping && mapping_is_device(mapping)))
        return false;
    return is_readable(space, unit) ? memory_read(space->memory, unit * UNIT, bytes, UNIT)
                                    : read_from_file(space, mapping, unit * UNIT, bytes);
}

// A division by a constant is a multiplication.
static size_t place_of(const struct page_cache *cache, uint64_t unit)
{
    return cache->unit_count == MANY_UNITS ? unit % MANY_UNITS : unit % FEW_UNITS;
}

// The bytes from `address` to the end of its unit, or NULL.
static const uint8_t *cached(struct space *space, uint64_t address)
{
    struct page_cache *cache = space->cache;
    uint64_t unit = address / UNIT, index = place_of(cache, unit);
    if (!unit || address >= cache->end)
        return NULL;
    if (cache->units[index].number != unit) {
        cache->units[index].number = unit;
        cache->units[index].readable = fetch(space, unit, cache->bytes[index]);
    }
    return cache->units[index].readable ? cache->bytes[index] + address % UNIT : NULL;
}

bool space_read(struct space *space, uint64_t address, void *buffer, size_t size)
{
    bool whole = true;
    for (size_t done = 0, part; done < size; done += part) {
        const uint8_t *bytes = cached(space, address + done);
        part = MIN(size - done, UNIT - (address + done) % UNIT);
        if (bytes)
            memcpy((uint8_t *)buffer + done, bytes, part);
        else
            memset((uint8_t *)buffer + done, 0, part);
        whole &= bytes != NULL;
    }
    return whole;
}

uint64_t space_number(struct space *space, uint64_t address, size_t size)
{
    const uint8_t *bytes = address & (size - 1) ? NULL : cached(space, round_down(address, WORD));
    uint64_t word = 0;
    if (bytes)
        memcpy(&word, bytes, sizeof word);
    return word >> address % WORD * 8 & UINT64_MAX >> (64 - 8 * size);
}

char *space_string(struct space *space, uint64_t address, size_t limit)
{
    size_t length = 0;
    for (size_t part = 0, found = 0; found == part && length < limit; length += found) {
        const uint8_t *bytes = cached(space, address + length);
        if (!bytes)
            return NULL;
        part = MIN(limit - length, UNIT - (address + length) % UNIT);
        found = strnlen((const char *)bytes, part);
    }
    char *text = xcalloc(length + 1, 1);
    space_read(space, address, text, length);
    return text;
}

void space_forget(struct space *space, uint64_t address, size_t size)
{
    for (uint64_t unit = address / UNIT; unit <= (address + size - 1) / UNIT; unit++)
        space->cache->units[place_of(space->cache, unit)].number = 0;
}

static void end_stream(struct space *space)
{
    space->straight_bytes = 0;
    if (space->ahead)
        read_ahead_aim(space->ahead, (struct range){0});
}

void space_forget_all(struct space *space)
{
    end_stream(space);
    struct page_cache *cache = space->cache;
    memset(cache->groups, 0, sizeof cache->groups);
    memset(cache->units, 0, cache->unit_count * sizeof *cache->units);
}

static bool has_idle_core(void *cores)
{
    return own_cores_suffice((unsigned)(uintptr_t)cores);
}

static void start_reading_ahead(struct space *space)
{
    space->cores = own_cores();
    if (space->cores > 1 && own_memory_allows(READ_AHEAD_WINDOWS * WINDOW_BYTES))
        space->ahead =
            read_ahead_create((struct read_ahead_terms){.memory = space->memory,
                                                        .avoids_swap = space->avoids_swap,
                                                        .may_run = has_idle_core,
                                                        .context = (void *)(uintptr_t)space->cores});
}

// Reading ahead stays within the mapping, since the next may be a device's.
static bool take_from_ahead(struct space *space, uint64_t start)
{
    if (!space->cores && space->memory->backend && space->memory->backend->is_concurrent)
        start_reading_ahead(space);
    if (!space->ahead)
        return false;
    if (!read_ahead_expects(space->ahead, start)) {
        const struct mapping *mapping = maps_find(&space->smaps.maps, start);
        read_ahead_aim(space->ahead, (struct range){start, mapping ? mapping->end : start});
    }
    return read_ahead_expects(space->ahead, start) && read_ahead_take(space->ahead, &space->buffer);
}

// The window widens while the reader goes straight on, and closes when it jumps. Past the deadline nothing is
// read.
void space_slide(struct space *space, uint64_t address)
{
    uint64_t start = round_down(address, UNIT);
    size_t before = start == space->window.end ? range_bytes(space->window) / UNIT : 0;
    size_t units = before ? MIN(2 * before, PRESENCE_UNITS) : 1;
    if (!before)
        end_stream(space);
    space->straight_bytes += before * UNIT;
    if (scan_is_overdue())
        window_clear(&space->buffer, units);
    else if (space->straight_bytes < LONG_STREAM_BYTES || !take_from_ahead(space, start))
        window_fill(&space->buffer, space->memory, start, units, space->avoids_swap);
    space->missed_swap |= space->buffer.missed_swap;
    space->window = (struct range){start, start + units * UNIT};
}

static void scan_all(struct space *space, struct range range, word_visitor *visit, void *context)
{
    for (uint64_t at = range.start, end; at < range.end; at = end) {
        const uint64_t *words = space_stream(space, at);
        uint64_t filled = space->buffer.filled >> (at - space->window.start) / UNIT;
        uint64_t others = filled & 1 ? ~filled : filled,
                 alike = others ? (uint64_t)__builtin_ctzl(others) : PRESENCE_UNITS;
        end = MIN(MIN(range.end, space->window.end), round_down(at, UNIT) + alike * UNIT);
        if (filled & 1)
            visit(context, at, words, (end - at) / WORD);
    }
}

bool space_scan(struct space *space, struct range range, word_visitor *visit, void *context)
{
    if (range_bytes(range) <= PRESENCE_UNITS * UNIT) {
        scan_all(space, range, visit, context);
        return true;
    }
    if (scan_is_overdue())
        return false;
    scoped_vec page_runs runs = {0};
    if (!memory_runs(space->memory, range, &runs))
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
    return mapping->writable && !mapping_is_device(mapping) ? usage->rss_bytes + hidden : 0;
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
