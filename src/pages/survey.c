#include "pages/survey.h"

#define WINDOW_PAGES 4096UL
#define GAP_BYTES (256 * KIB) // crossing a hole of this size costs about as much as another read

void survey_add(struct survey *survey, uint64_t address, uint64_t entry)
{
    struct survey_span *last = survey->spans.count ? &survey->spans.items[survey->spans.count - 1] : NULL;
    if (!last || last->end != address)
        last =
            vec_push(&survey->spans, (struct survey_span){.start = address, .first = survey->entries.count});
    last->end = address + PAGE_BYTES;
    vec_push(&survey->entries, entry);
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

static bool add_runs(struct survey *survey, const struct pagemap *pagemap, const page_runs *runs)
{
    struct window window = {0};
    vec_each (run, runs) {
        uint64_t marks = (run->kind == RUN_ZERO ? SURVEY_ZERO : 0) | (run->huge ? SURVEY_HUGE : 0);
        for (uint64_t address = run->start; address < run->end; address += PAGE_BYTES) {
            if (address >= window.end &&
                !move_window(&window, pagemap, address, run, &runs->items[runs->count - 1]))
                return false;
            uint64_t entry = window.entries[(address - window.start) / PAGE_BYTES];
            if (entry & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED))
                survey_add(survey, address, (entry & ~(SURVEY_ZERO | SURVEY_HUGE | SURVEY_STRUCK)) | marks);
        }
    }
    return true;
}

static bool add_pages(struct survey *survey, const struct pagemap *pagemap)
{
    scoped_vec page_runs runs = {0};
    uint64_t done = 0; // a mapping that grew while we read the list may overlap the one before
    vec_each (mapping, &survey->smaps.maps.list) {
        bool empty = !pagemap->scans && mapping_usage_is_empty(smaps_usage(&survey->smaps, mapping));
        if (!empty && !survey_is_ours(survey, mapping) &&
            !pagemap_runs(pagemap, MAX(done, mapping->start), mapping->end, &runs))
            return false;
        done = MAX(done, mapping->end);
    }
    return add_runs(survey, pagemap, &runs);
}

bool survey_take(struct survey *survey, const struct process *process, unsigned parts, struct error *err)
{
    *survey = (struct survey){.pid = process->pid, .exact = pagemap_shows_frames()};
    scoped_pagemap struct pagemap pagemap;
    if (!pagemap_open(&pagemap, process, err))
        return false;

    survey->scanned = pagemap.scans;
    // Without the scan, only smaps can tell us which mappings are not worth crossing.
    if (parts & SURVEY_USAGE || !pagemap.scans ? !smaps_read(&survey->smaps, process, err)
                                               : !maps_read(&survey->smaps.maps, process, err))
        return false;
    pieces_find(&survey->smaps.maps, &survey->ours);
    // The last read shows that the list of mappings was not cut short by an exit.
    return ((!(parts & SURVEY_PAGES) || add_pages(survey, &pagemap)) &&
            pagemap_read(&pagemap, 0, &(uint64_t){0}, 1)) ||
           error_set(err, "pid %d has ended or run another program", process->pid);
}

void survey_deinit(struct survey *survey)
{
    smaps_deinit(&survey->smaps);
    vec_deinit(&survey->ours);
    vec_deinit(&survey->spans);
    vec_deinit(&survey->entries);
}

struct survey_page survey_seek(const struct survey *survey, uint64_t start, uint64_t end)
{
    size_t low = 0, high = survey->spans.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (survey->spans.items[middle].end <= start)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == survey->spans.count || MAX(start, survey->spans.items[low].start) >= end)
        return (struct survey_page){0};
    const struct survey_span *span = &survey->spans.items[low];
    uint64_t address = MAX(span->start, round_down(start, PAGE_BYTES));
    return (struct survey_page){
        .address = address,
        .entry = &survey->entries.items[span->first + (address - span->start) / PAGE_BYTES],
        .span = span,
        .last = &survey->spans.items[survey->spans.count - 1],
        .end = end,
    };
}

uint64_t *survey_find(const struct survey *survey, uint64_t address)
{
    return survey_seek(survey, address, address + 1).entry;
}

const char *mapping_name(const struct mapping *mapping)
{
    return *mapping->path ? mapping->path : "[anon]";
}
