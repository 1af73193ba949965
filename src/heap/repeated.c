#include "heap/repeated.h"

#include <string.h>

// Resident pages, by their offsets in the file.
struct file_run {
    struct range offsets;
    const struct mapping *mapping;
};

// The inode of a System V segment is its id, which another file on the same device may have too.
static int compare_files(const struct mapping *a, const struct mapping *b)
{
    return COMPARE(a->device, b->device) ?: COMPARE(a->inode, b->inode) ?: strcmp(a->path, b->path);
}

static int compare_mappings(const void *left, const void *right)
{
    return compare_files(*(const struct mapping *const *)left, *(const struct mapping *const *)right);
}

static void count_file(const struct space *space, const struct mapping *const *mappings, size_t count,
                       uint64_t *repeated)
{
    scoped_vec VEC(struct file_run) all = {0};
    for (size_t i = 0; i < count; i++) {
        scoped_vec page_runs runs = {0};
        uint64_t shift = mappings[i]->offset - mappings[i]->start;
        memory_runs(space->memory, (struct range){mappings[i]->start, mappings[i]->end}, &runs);
        vec_each (run, &runs)
            if (run->kind == RUN_RESIDENT)
                vec_push(&all, (struct file_run){{run->start + shift, run->end + shift}, mappings[i]});
    }
    vec_sort(&all, range_compare);
    uint64_t counted_to = 0;
    vec_each (run, &all) {
        if (run->offsets.start < counted_to)
            repeated[run->mapping - space->smaps.maps.list.items] +=
                MIN(counted_to, run->offsets.end) - run->offsets.start;
        counted_to = MAX(counted_to, run->offsets.end);
    }
}

uint64_t *repeated_bytes_by_mapping(const struct space *space)
{
    uint64_t *repeated = xcalloc(space->smaps.maps.list.count + 1, sizeof *repeated);
    scoped_vec VEC(const struct mapping *) shared = {0};
    vec_each (mapping, &space->smaps.maps.list)
        if (mapping->shared && smaps_usage(&space->smaps, mapping)->rss_bytes &&
            !agent_mappings_at(&space->agent_mappings, mapping->start))
            vec_push(&shared, mapping);
    vec_sort(&shared, compare_mappings);
    for (size_t first = 0, end = 1; first < shared.count; first = end++) {
        while (end < shared.count && compare_files(shared.items[first], shared.items[end]) == 0)
            end++;
        if (end - first > 1)
            count_file(space, shared.items + first, end - first, repeated);
    }
    return repeated;
}
