#include "memory/mirror.h"

#include <string.h>

#define UNIT PAGE_BYTES_MIN

static const struct mirror *mirror_of(const struct memory *memory)
{
    return memory->state;
}

static const struct memory *source_of(const struct memory *memory)
{
    return mirror_of(memory)->pages.source;
}

// `size` bytes, within one unit.
static bool read_in_unit(const struct mirror *mirror, uint64_t address, uint8_t *bytes, size_t size)
{
    const struct page_run *run = range_find(&mirror->runs, address);
    if (!run || run->file)
        return run && memory_read(mirror->pages.source, address, bytes, size);
    if (run->kind == RUN_ZERO)
        return memset(bytes, 0, size);
    const uint8_t *copy = page_store_find(&mirror->pages, address);
    return copy && memcpy(bytes, copy, size);
}

static size_t read_bytes(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    size_t done = 0;
    for (size_t part; done < size; done += part) {
        part = MIN(size - done, UNIT - (address + done) % UNIT);
        if (!read_in_unit(mirror_of(memory), address + done, (uint8_t *)buffer + done, part))
            break;
    }
    return done;
}

// The first run that ends after `address`, by its index.
static size_t first_run_from(const struct mirror *mirror, uint64_t address)
{
    return vec_count_up_to(&mirror->runs, end, address);
}

static struct presence read_presence(const struct memory *memory, uint64_t address, size_t units)
{
    const struct mirror *mirror = mirror_of(memory);
    const struct page_run *runs = mirror->runs.items;
    struct range asked = {address, address + units * UNIT};
    uint64_t copied = 0, in_files = 0;
    for (size_t i = first_run_from(mirror, address); i < mirror->runs.count && runs[i].start < asked.end;
         i++) {
        struct range part = range_overlap(asked, (struct range){runs[i].start, runs[i].end});
        for (uint64_t at = part.start; at < part.end; at += UNIT)
            *(runs[i].file ? &in_files : &copied) |= 1ULL << (at - address) / UNIT;
    }
    if (in_files)
        in_files &= memory_presence(source_of(memory), address, units).resident;
    return (struct presence){.resident = copied | in_files};
}

static bool list_runs(const struct memory *memory, struct range range, page_runs *runs)
{
    const struct mirror *mirror = mirror_of(memory);
    range =
        (struct range){round_down(range.start, memory->page_bytes), round_up(range.end, memory->page_bytes)};
    for (size_t i = first_run_from(mirror, range.start);
         i < mirror->runs.count && mirror->runs.items[i].start < range.end; i++) {
        struct page_run *run = vec_push(runs, mirror->runs.items[i]);
        run->start = MAX(run->start, range.start);
        run->end = MIN(run->end, range.end);
    }
    return true;
}

static bool read_mappings(const struct memory *memory, struct maps *maps, struct error *err)
{
    (void)err;
    struct smaps smaps;
    smaps_parse(&smaps, xstrdup(mirror_of(memory)->maps_text));
    *maps = smaps.maps;
    vec_deinit(&smaps.usage);
    return true;
}

// Only what a scan asks for: the resident and the anonymous bytes.
static bool read_usage(const struct memory *memory, struct smaps *smaps, struct error *err)
{
    (void)err;
    const struct mirror *mirror = mirror_of(memory);
    smaps_parse(smaps, xstrdup(mirror->maps_text));
    vec_each (run, &mirror->runs) {
        const struct mapping *mapping = maps_find(&smaps->maps, run->start);
        if (!mapping || run->kind == RUN_ZERO)
            continue;
        struct mapping_usage *usage = &smaps->usage.items[mapping - smaps->maps.list.items];
        usage->rss_bytes += run->end - run->start;
        usage->anonymous_bytes += run->file || mapping->shared ? 0 : run->end - run->start;
    }
    return true;
}

static void list_threads(const struct memory *memory, pid_list *tids)
{
    memory_threads(source_of(memory), tids);
}

static void read_auxiliary(const struct memory *memory, auxiliary_vector *entries)
{
    memory_auxiliary(source_of(memory), entries);
}

static bool find_file(const struct memory *memory, const struct file_search *search)
{
    return memory_find_file(source_of(memory), search);
}

static bool is_gone(const struct memory *memory)
{
    return memory_is_gone(source_of(memory));
}

static void close_mirror(void *state)
{
    struct mirror *mirror = state;
    page_store_deinit(&mirror->pages);
    free(TAKE(mirror->maps_text));
    vec_deinit(&mirror->runs);
}

static const struct memory_backend mirror_backend = {
    .read = read_bytes,
    .presence = read_presence,
    .runs = list_runs,
    .mappings = read_mappings,
    .usage = read_usage,
    .threads = list_threads,
    .auxiliary = read_auxiliary,
    .find_file = find_file,
    .is_gone = is_gone,
    .close = close_mirror,
};

void mirror_init(struct mirror *mirror, const struct memory *source, const struct pagemap *pagemap)
{
    *mirror = (struct mirror){.memory = {.backend = &mirror_backend,
                                         .state = mirror,
                                         .process = source->process,
                                         .page_bytes = source->page_bytes},
                              .pages = {.source = source, .pagemap = pagemap}};
}

void mirror_deinit(struct mirror *mirror)
{
    memory_close(&mirror->memory);
}
