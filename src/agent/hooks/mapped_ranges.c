#include "agent/hooks/mapped_ranges.h"

#include "agent/budget.h"
#include "agent/counting/tally.h"
#include "agent/stacks/modules.h"
#include "agent/stacks/script.h"

#include <linux/mman.h>

#define RANGES REGION_ARRAY(struct mapped_range, ranges)
#define RANGES_A_PAGE (4096 / sizeof(struct mapped_range))

uint32_t ranges_count(void)
{
    uint32_t count = REGION->usage.ranges;
    return count <= LAYOUT.range_count ? count : 0;
}

// The first range, in falling order, that starts below `end`.
static uint32_t first_below(uint64_t end)
{
    uint32_t low = 0, high = ranges_count();
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (RANGES[middle].start >= end)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_room(uint32_t count)
{
    return count < LAYOUT.range_count &&
           (count / RANGES_A_PAGE < REGION->usage.range_pages ||
            region_claim(&REGION->usage.range_pages, 0, 1, UINT32_MAX, 4096, NEED_SAMPLES) != UINT32_MAX);
}

static bool insert(struct mapped_range range)
{
    uint32_t count = ranges_count(), index = first_below(range.end);
    if (!has_room(count)) {
        if (count == REGION_RANGES_MAX)
            budget_note(SHORTAGE_MAPPINGS);
        region_drop();
        return false;
    }
    for (uint32_t i = count; i > index; i--)
        RANGES[i] = RANGES[i - 1];
    RANGES[index] = range;
    REGION->usage.ranges = count + 1;
    return true;
}

// True if that was the last piece of its mapping.
static bool erase(uint32_t index, uint32_t count)
{
    struct mapped_range gone = RANGES[index];
    for (uint32_t i = index; i + 1 < count; i++)
        RANGES[i] = RANGES[i + 1];
    REGION->usage.ranges = --count;
    for (uint32_t i = 0; gone.split && i < count; i++)
        if (RANGES[i].serial == gone.serial)
            return false;
    return true;
}

static void count_unmapped(struct thread_buffer *buffer, struct mapped_range range, uint64_t bytes, bool last)
{
    uint64_t cut = tally_open(buffer);
    if (range.born >= CUT_FLOOR(cut)) {
        tally_add(
            buffer, cut, range.site,
            &(struct counters){.freed_bytes = bytes,
                               .frees = last,
                               .life_ticks = last ? tally_life(range.site, range.born, os_ticks()) : 0});
        peak_publish_mapping(buffer, cut, range.site, -(int64_t)bytes);
    }
    tally_close(buffer, cut);
}

void ranges_cut_out(struct thread_buffer *buffer, uint64_t start, uint64_t end)
{
    for (uint32_t rounds = ranges_count(); rounds > 0; rounds--) {
        uint32_t count = ranges_count(), index = first_below(end);
        if (index >= count || RANGES[index].end <= start)
            return;
        struct mapped_range *range = &RANGES[index], old = *range;
        uint64_t bytes = (old.end < end ? old.end : end) - (old.start > start ? old.start : start);
        bool last = false;
        if (old.start < start && old.end > end) {
            struct mapped_range lower = old;
            lower.end = start;
            range->start = end;
            range->split = lower.split = 1;
            bytes += insert(lower) ? 0 : lower.end - lower.start;
        } else if (old.start < start) {
            range->end = start;
        } else if (old.end > end) {
            range->start = end;
        } else {
            last = erase(index, count);
        }
        count_unmapped(buffer, old, bytes, last);
    }
}

void ranges_add(struct thread_buffer *buffer, uint64_t start, uint64_t size, uint32_t site)
{
    if (site == SITE_OURS)
        return;
    uint64_t cut = tally_open(buffer);
    struct mapped_range range = {.start = start,
                                 .end = start + size,
                                 .site = site,
                                 .born = tally_birth(cut, os_ticks()),
                                 .serial = ++state.range_serial};
    if (!site) {
        region_drop();
    } else if (insert(range)) {
        tally_add(buffer, cut, site, &(struct counters){.allocs = 1, .alloc_bytes = size});
        peak_publish_mapping(buffer, cut, site, (int64_t)size);
    }
    tally_close(buffer, cut);
}

const struct mapped_range *ranges_at(uint64_t address)
{
    uint32_t index = first_below(address + 1);
    return index < ranges_count() && RANGES[index].end > address ? &RANGES[index] : NULL;
}
