#include "pages/census.h"

#define WINDOW_PAGES 4096UL
#define GAP_BYTES (256 * KIB) // crossing a hole of this size costs about as much as another read

void census_add(struct census *census, uint64_t address, uint64_t entry)
{
    struct census_span *last = census->spans.count ? &census->spans.items[census->spans.count - 1] : NULL;
    if (!last || last->end != address)
        last = vec_push(&census->spans, (struct census_span){.start = address, .first = census->entries.count});
    last->end = address + PAGE_BYTES;
    vec_push(&census->entries, entry);
}

// Entries that were read ahead, because runs are often a page long and a page apart.
struct window {
    uint64_t start, end;
    uint64_t entries[WINDOW_PAGES];
};

static bool move_window(struct window *window, const struct pagemap *pagemap, uint64_t address,
                        const struct page_run *run, const struct page_run *last)
{
    uint64_t limit = address + WINDOW_PAGES * PAGE_BYTES;
    while (run < last && run[1].start < limit && run[1].start - run->end < GAP_BYTES)
        run++;
    window->start = address;
    window->end = MIN(run->end, limit);
    return pagemap_read(pagemap, address, window->entries, (window->end - address) / PAGE_BYTES);
}

static bool add_runs(struct census *census, const struct pagemap *pagemap, const page_runs *runs)
{
    struct window window = {0};
    vec_each (run, runs) {
        uint64_t marks = (run->kind == RUN_ZERO ? CENSUS_ZERO : 0) | (run->huge ? CENSUS_HUGE : 0);
        for (uint64_t address = run->start; address < run->end; address += PAGE_BYTES) {
            if (address >= window.end && !move_window(&window, pagemap, address, run, &runs->items[runs->count - 1]))
                return false;
            uint64_t entry = window.entries[(address - window.start) / PAGE_BYTES];
            if (entry & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED))
                census_add(census, address, (entry & ~(CENSUS_ZERO | CENSUS_HUGE | CENSUS_STRUCK)) | marks);
        }
    }
    return true;
}

static bool add_pages(struct census *census, const struct pagemap *pagemap)
{
    scoped_vec page_runs runs = {0};
    uint64_t done = 0; // a mapping that grew while we read the list may overlap the one before
    vec_each (mapping, &census->smaps.maps.list) {
        bool empty = !pagemap->scans && mapping_usage_is_empty(smaps_usage(&census->smaps, mapping));
        if (!empty && !census_is_ours(census, mapping) &&
            !pagemap_runs(pagemap, MAX(done, mapping->start), mapping->end, &runs))
            return false;
        done = MAX(done, mapping->end);
    }
    return add_runs(census, pagemap, &runs);
}

bool census_take(struct census *census, const struct process *process, unsigned parts, struct error *err)
{
    *census = (struct census){.pid = process->pid, .exact = pagemap_shows_frames()};
    scoped_pagemap struct pagemap pagemap;
    if (!pagemap_open(&pagemap, process, err))
        return false;
    census->knows_zero = pagemap.scans || census->exact;
    census->knows_huge = pagemap.scans;
    // Without the scan, only smaps can tell us which mappings are not worth crossing.
    if (parts & CENSUS_USAGE || !pagemap.scans ? !smaps_read(&census->smaps, process, err)
                                               : !maps_read(&census->smaps.maps, process, err))
        return false;
    pieces_find(&census->smaps.maps, &census->ours);
    // The last read shows that the list of mappings was not cut short by an exit.
    return ((!(parts & CENSUS_PAGES) || add_pages(census, &pagemap)) && pagemap_read(&pagemap, 0, &(uint64_t){0}, 1)) ||
           error_set(err, "pid %d has ended or run another program", process->pid);
}

void census_deinit(struct census *census)
{
    smaps_deinit(&census->smaps);
    vec_deinit(&census->ours);
    vec_deinit(&census->spans);
    vec_deinit(&census->entries);
}

struct census_page census_seek(const struct census *census, uint64_t start, uint64_t end)
{
    size_t low = 0, high = census->spans.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (census->spans.items[middle].end <= start)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == census->spans.count || MAX(start, census->spans.items[low].start) >= end)
        return (struct census_page){0};
    const struct census_span *span = &census->spans.items[low];
    uint64_t address = MAX(span->start, round_down(start, PAGE_BYTES));
    return (struct census_page){
        .address = address,
        .entry = &census->entries.items[span->first + (address - span->start) / PAGE_BYTES],
        .span = span,
        .last = &census->spans.items[census->spans.count - 1],
        .end = end,
    };
}

uint64_t *census_find(const struct census *census, uint64_t address)
{
    return census_seek(census, address, address + 1).entry;
}

const char *mapping_name(const struct mapping *mapping)
{
    return *mapping->path ? mapping->path : "[anon]";
}
