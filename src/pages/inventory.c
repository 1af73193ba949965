#include "pages/inventory.h"

#include "base/page.h"

#define WINDOW_PAGES 4096UL
#define GAP_BYTES (256 * KIB) // crossing a hole of this size costs about as much as another read

void inventory_add(struct inventory *inventory, uint64_t address, uint64_t entry)
{
    size_t count = inventory->runs.count;
    if (!count || inventory->runs.items[count - 1].end != address)
        vec_push(&inventory->runs,
                 (struct inventory_run){.start = address, .first = inventory->entries.count});
    inventory->runs.items[inventory->runs.count - 1].end = address + inventory_page_bytes(inventory);
    vec_push(&inventory->entries, entry);
}

// Entries that were read ahead, because runs are often a page long and a page apart.
struct window {
    uint64_t start, end;
    uint64_t entries[WINDOW_PAGES];
};

static bool move_window(struct window *window, const struct pagemap *pagemap, uint64_t address,
                        const struct page_run *run, const struct page_run *last)
{
    uint64_t limit = address + WINDOW_PAGES * page_bytes();
    while (run < last && run[1].start < limit && run[1].start - run->end < GAP_BYTES)
        run++;
    window->start = address;
    window->end = MIN(run->end, limit);
    return pagemap_read(pagemap, address, window->entries, (window->end - address) / page_bytes());
}

static bool add_runs(struct inventory *inventory, const struct pagemap *pagemap, const page_runs *runs)
{
    struct window window = {0};
    vec_each (run, runs) {
        uint64_t marks = (run->kind == RUN_ZERO ? INVENTORY_ZERO : 0) | (run->huge ? INVENTORY_HUGE : 0);
        for (uint64_t address = run->start; address < run->end; address += page_bytes()) {
            if (address >= window.end &&
                !move_window(&window, pagemap, address, run, &runs->items[runs->count - 1]))
                return false;
            uint64_t entry = window.entries[(address - window.start) / page_bytes()];
            if (entry & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED))
                inventory_add(inventory, address,
                              (entry & ~(INVENTORY_ZERO | INVENTORY_HUGE | INVENTORY_STRUCK)) | marks);
        }
    }
    return true;
}

// Without the scan, smaps tells which mappings are worth crossing, and which have huge pages, but not where.
static bool runs_unscanned(const struct pagemap *pagemap, const struct mapping_usage *usage, uint64_t start,
                           uint64_t end, page_runs *runs)
{
    size_t first = runs->count;
    if (!mapping_usage_is_empty(usage) && !pagemap_runs(pagemap, start, end, runs))
        return false;
    for (size_t i = first; i < runs->count; i++)
        runs->items[i].huge =
            usage->huge_bytes || usage->hugetlb_private_bytes || usage->hugetlb_shared_bytes;
    return true;
}

static bool add_pages(struct inventory *inventory, const struct pagemap *pagemap)
{
    scoped_vec page_runs runs = {0};
    uint64_t done = 0; // a mapping that grew while we read the list may overlap the one before
    vec_each (mapping, &inventory->smaps.maps.list) {
        uint64_t start = MAX(done, mapping->start);
        done = MAX(done, mapping->end);
        if (inventory_is_ours(inventory, mapping))
            continue;
        if (pagemap->scans ? !pagemap_runs(pagemap, start, mapping->end, &runs)
                           : !runs_unscanned(pagemap, smaps_usage(&inventory->smaps, mapping), start,
                                             mapping->end, &runs))
            return false;
    }
    return add_runs(inventory, pagemap, &runs);
}

bool inventory_take(struct inventory *inventory, const struct process *process, unsigned parts,
                    struct error *err)
{
    *inventory = (struct inventory){.pid = process->pid, .exact = pagemap_shows_frames()};
    scoped_pagemap struct pagemap pagemap;
    if (!pagemap_open(&pagemap, process, err))
        return false;

    inventory->scanned = pagemap.scans;
    if (parts & INVENTORY_USAGE || !pagemap.scans ? !smaps_read(&inventory->smaps, process, err)
                                                  : !maps_read(&inventory->smaps.maps, process, err))
        return false;
    agent_mappings_find(&inventory->smaps.maps, &inventory->ours);
    // The last read shows that the list of mappings was not cut short by an exit.
    return ((!(parts & INVENTORY_PAGES) || add_pages(inventory, &pagemap)) &&
            pagemap_read(&pagemap, 0, &(uint64_t){0}, 1)) ||
           process_lost(process, err);
}

void inventory_deinit(struct inventory *inventory)
{
    smaps_deinit(&inventory->smaps);
    vec_deinit(&inventory->ours);
    vec_deinit(&inventory->runs);
    vec_deinit(&inventory->entries);
}

struct inventory_page inventory_seek(const struct inventory *inventory, uint64_t start, uint64_t end)
{
    size_t before = vec_count_up_to(&inventory->runs, end, start);
    if (before == inventory->runs.count || MAX(start, inventory->runs.items[before].start) >= end)
        return (struct inventory_page){0};
    const struct inventory_run *run = &inventory->runs.items[before];
    uint64_t bytes = inventory_page_bytes(inventory), address = MAX(run->start, round_down(start, bytes));
    return (struct inventory_page){
        .address = address,
        .entry = &inventory->entries.items[run->first + (address - run->start) / bytes],
        .run = run,
        .last = &inventory->runs.items[inventory->runs.count - 1],
        .end = end,
        .bytes = bytes,
    };
}

uint64_t *inventory_find(const struct inventory *inventory, uint64_t address)
{
    return inventory_seek(inventory, address, address + 1).entry;
}

const char *mapping_name(const struct mapping *mapping)
{
    return *mapping->path ? mapping->path : "[anon]";
}
