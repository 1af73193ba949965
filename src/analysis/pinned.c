// Memory goes back to the kernel in units: a slab where the allocator has those, and else a page. A unit with
// a live block in it stays, and so do its free bytes.
#include "analysis/pinned.h"

#include "analysis/native_heap.h"
#include "base/progress.h"
#include "heap/coverage.h"
#include "heap/parts.h"

struct search {
    struct pinned *pinned;
    const struct blocks *blocks;
    uint64_t page_bytes;
    struct counter_reader *reader; // or NULL
    uint32_t *sites_plus_one;      // for each block; 0 if the agent did not see it
    struct map groups;
    struct coverage kept;    // resident, and not trimmable
    const struct heap *heap; // of the allocator whose area is being searched
    uint32_t counted_up_to;  // the blocks before this one are in their group's `live`, if they pin anything
};

static void note_site(void *context, const struct live_block *block)
{
    const struct search *search = context;
    uint32_t index = block->pooled || block->mapping ? NO_BLOCK : blocks_find(search->blocks, block->address);
    if (index != NO_BLOCK)
        search->sites_plus_one[index] = block->site + 1;
}

static struct pinning_group *group_of(struct search *search, uint32_t block)
{
    const struct kind *kind = kinds_of(&search->pinned->kinds, blocks_range(search->blocks, block));
    uint32_t site_plus_one = search->sites_plus_one[block];
    uint64_t key = (uint64_t)kind->number << 32 | site_plus_one;
    struct pinning_group *group = map_get(&search->groups, key);
    if (!group) {
        group = *vec_push(&search->pinned->groups, xcalloc(1, sizeof *group));
        group->kind = kind;
        group->stack = site_plus_one ? counter_reader_stack(search->reader, site_plus_one - 1) : NULL;
        map_put(&search->groups, key, group);
    }
    return group;
}

static void charge(struct search *search, uint32_t block, uint64_t bytes)
{
    struct pinning_group *group = group_of(search, block);
    group->pinned_bytes += bytes;
    search->pinned->pinned_bytes += bytes;
    if (block >= search->counted_up_to) {
        group->live.blocks++;
        group->live.bytes += blocks_size(search->blocks, block);
        search->counted_up_to = block + 1;
    }
    if (!group->example || bytes > group->example_bytes) {
        group->example = blocks_address(search->blocks, block);
        group->example_bytes = bytes;
    }
}

static struct range with_header(const struct search *search, uint32_t block)
{
    struct range range = blocks_range(search->blocks, block);
    return (struct range){range.start - search->heap->header_bytes, range.end};
}

static struct range unit_at(const struct search *search, uint64_t address)
{
    const struct range *slab = range_find(&search->heap->slabs, address);
    uint64_t page = round_down(address, search->page_bytes);
    return slab ? *slab : (struct range){page, page + search->page_bytes};
}

// `first` is the first block that keeps `unit`.
static void share_unit(struct search *search, struct range unit, uint32_t first)
{
    uint64_t free_bytes = coverage_bytes(&search->kept, unit);
    uint32_t end = first;
    for (; end < blocks_count(search->blocks) && with_header(search, end).start < unit.end; end++)
        free_bytes -=
            MIN(free_bytes, coverage_bytes(&search->kept, range_overlap(with_header(search, end), unit)));
    for (uint32_t block = first; free_bytes && block < end; block++) {
        uint64_t share = free_bytes / (end - block);
        charge(search, block, share);
        free_bytes -= share;
    }
}

// The units between a block's first and last are full. `*block` moves past the area.
static bool search_area(struct search *search, struct range area, uint32_t *block)
{
    uint32_t count = blocks_count(search->blocks);
    for (uint64_t done = area.start; *block < count && blocks_address(search->blocks, *block) < area.end;
         ++*block) {
        if (*block % BLOCKS_A_STEP == 0 && !scan_step("finding what pins free memory", *block, count))
            return false;
        struct range range = with_header(search, *block);
        uint64_t next = *block + 1 < count ? with_header(search, *block + 1).start : UINT64_MAX;
        uint64_t links_end = range.end + search->heap->free_header_bytes;
        // The header of the free chunk that follows can reach into a page that no other block keeps.
        bool keeps_links = links_end <= round_down(next, search->page_bytes);
        const uint64_t addresses[] = {range.start, range.end - 1, (keeps_links ? links_end : range.end) - 1};
        for (size_t i = 0; i < COUNT_OF(addresses); i++) {
            if (addresses[i] < done || addresses[i] >= area.end)
                continue;
            struct range unit = range_overlap(unit_at(search, addresses[i]), (struct range){done, area.end});
            share_unit(search, unit, *block);
            done = unit.end;
        }
    }
    return true;
}

static bool search_heap(struct search *search, struct heap_scan *scan)
{
    vec_each (area, &scan->heap.areas)
        if (!area->is_one_block)
            coverage_add_resident(&search->kept, scan->space->memory, area->range);
    coverage_remove(&search->kept, &scan->heap.trimmable);
    if (search->reader && !counter_reader_each_block(search->reader, note_site, search))
        return false;
    uint32_t block = 0;
    vec_each (area, &scan->heap.areas) {
        search->heap = heap_set_owner(&scan->members, area->range.start);
        if (search->heap && !area->is_one_block && !search_area(search, area->range, &block))
            return false;
    }
    return true;
}

bool pinned_find(struct pinned *pinned, struct target *target, struct walk_terms terms, struct notes *notes,
                 struct error *err)
{
    *pinned = (struct pinned){0};
    scoped_heap_scan struct heap_scan scan = {0};
    struct heap_scan_options options = native_walk_options(terms);
    options.keep_blocks = true;
    if (!native_scan(target, &scan, options, notes, err))
        return false;
    struct parts parts;
    parts_measure(&parts, &scan, true, &(part_claim_list){0});
    target_sample(target); // for the sites that are new
    kinds_init(&pinned->kinds, &scan);
    struct search search = {.pinned = pinned,
                            .blocks = &scan.heap.blocks,
                            .page_bytes = scan.space->page_bytes,
                            .reader = target->trace ? target->trace->counter_reader : NULL};
    search.sites_plus_one = large_table_create(blocks_count(search.blocks) * sizeof *search.sites_plus_one);
    bool done = search_heap(&search, &scan) && !progress_cancelled();
    free(search.sites_plus_one);
    map_deinit(&search.groups);
    coverage_deinit(&search.kept);
    pinned->trimmable_bytes = parts.trimmable_bytes;
    pinned->free_bytes = MAX(parts.bytes[PART_MALLOC_FREE], pinned->trimmable_bytes + pinned->pinned_bytes);
    return (done || error_cancelled(err)) && native_check_read(&scan, err);
}

void pinned_deinit(struct pinned *pinned)
{
    vec_each (group, &pinned->groups)
        free(*group);
    vec_deinit(&pinned->groups);
    kinds_deinit(&pinned->kinds);
}
