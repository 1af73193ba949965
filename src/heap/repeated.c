#include "heap/repeated.h"

#include <string.h>

// The inode of a System V segment is its id, which another file on the same device may have too.
static int compare_files(const struct mapping *a, const struct mapping *b)
{
    return COMPARE(a->device, b->device) ?: COMPARE(a->inode, b->inode) ?: strcmp(a->path, b->path);
}

static int compare_mappings(const void *left, const void *right)
{
    return compare_files(*(const struct mapping *const *)left, *(const struct mapping *const *)right);
}

// The bytes of a file that are resident in at least one of its mappings.
static uint64_t distinct_bytes(const struct space *space, const struct mapping *const *mappings, size_t count)
{
    scoped_vec range_list offsets = {0};
    for (size_t i = 0; i < count; i++) {
        scoped_vec page_runs runs = {0};
        uint64_t shift = mappings[i]->offset - mappings[i]->start;
        if (!memory_runs(space->memory, (struct range){mappings[i]->start, mappings[i]->end}, &runs))
            return UINT64_MAX;
        vec_each (run, &runs)
            if (run->kind == RUN_RESIDENT)
                vec_push(&offsets, (struct range){run->start + shift, run->end + shift});
    }
    vec_sort(&offsets, range_compare);
    uint64_t bytes = 0, counted_to = 0;
    vec_each (range, &offsets) {
        bytes += range->end - MIN(range->end, MAX(range->start, counted_to));
        counted_to = MAX(counted_to, range->end);
    }
    return bytes;
}

// The page tables are read later than smaps, and a collector fills a further mapping within milliseconds. The
// distinct bytes hardly change meanwhile, so what RSS has beyond them is the repetition.
static void count_file(const struct space *space, const struct mapping *const *mappings, size_t count,
                       uint64_t *repeated)
{
    uint64_t distinct = distinct_bytes(space, mappings, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t rss = smaps_usage(&space->smaps, mappings[i])->rss_bytes, first = MIN(rss, distinct);
        repeated[mappings[i] - space->smaps.maps.list.items] = rss - first;
        distinct -= first;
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
