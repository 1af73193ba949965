#include "heap/coverage.h"

void coverage_add_resident(struct coverage *coverage, const struct memory *memory, struct range range)
{
    scoped_vec page_runs runs = {0};
    memory_runs(memory, range, &runs);
    vec_each (run, &runs) {
        struct range both = range_overlap((struct range){run->start, run->end}, range);
        if (run->kind == RUN_RESIDENT && range_bytes(both))
            ranges_append(&coverage->ranges, both);
    }
}

void coverage_remove(struct coverage *coverage, const range_list *ranges)
{
    range_list left = {0};
    size_t next = 0;
    vec_each (range, &coverage->ranges) {
        uint64_t at = range->start;
        while (next < ranges->count && ranges->items[next].end <= at)
            next++;
        for (size_t i = next; i < ranges->count && ranges->items[i].start < range->end; i++) {
            if (ranges->items[i].start > at)
                vec_push(&left, (struct range){at, ranges->items[i].start});
            at = MAX(at, ranges->items[i].end);
        }
        if (at < range->end)
            vec_push(&left, (struct range){at, range->end});
    }
    coverage_deinit(coverage);
    coverage->ranges = left;
}

uint64_t coverage_bytes(struct coverage *coverage, struct range range)
{
    const struct range *ranges = coverage->ranges.items;
    while (coverage->next && ranges[coverage->next - 1].end > range.start)
        coverage->next--;
    while (coverage->next < coverage->ranges.count && ranges[coverage->next].end <= range.start)
        coverage->next++;
    uint64_t bytes = 0;
    for (size_t i = coverage->next; i < coverage->ranges.count && ranges[i].start < range.end; i++)
        bytes += range_bytes(range_overlap(ranges[i], range));
    return bytes;
}

void coverage_deinit(struct coverage *coverage)
{
    vec_deinit(&coverage->ranges);
    coverage->next = 0;
}
