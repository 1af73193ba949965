#include "heap/parts.h"

#include "heap/coverage.h"
#include "heap/repeated.h"
#include "heap/stacks.h"

#include <stdio.h>
#include <string.h>

const char *const part_names[PARTS] = {
    [PART_MALLOC_USED] = "malloc in use",
    [PART_MALLOC_FREE] = "malloc free",
    [PART_RUNTIME] = "runtime heap",
    [PART_RUNTIME_IDLE] = "runtime idle",
    [PART_GOROUTINE_STACKS] = "goroutine stacks",
    [PART_DIRECT_BUFFERS] = "direct buffers",
    [PART_METASPACE] = "metaspace",
    [PART_CODE_CACHE] = "code cache",
    [PART_ANONYMOUS] = "other anonymous",
    [PART_STACKS] = "thread stacks",
    [PART_FILES] = "files",
    [PART_SHARED] = "shared memory",
    [PART_AGENT] = "agent",
    [PART_MALLOC_METADATA] = "malloc metadata",
    [PART_RECLAIMABLE] = "reclaimable",
    [PART_REPEATED] = "counted again",
};

static size_t claim_stacks(struct space *space, part_claim_list *claims)
{
    scoped_vec thread_stack_list stacks = {0};
    thread_stacks_find(space, &stacks);
    vec_each (stack, &stacks)
        vec_push(claims, (struct part_claim){stack->range, PART_STACKS});
    return stacks.count;
}

// What a runtime has from malloc stays malloc's, so that nothing counts twice.
static void claim_runtime(struct parts *parts, const part_claim_list *wanted, const struct heap *heap,
                          part_claim_list *claims)
{
    vec_each (claim, wanted)
        if (!heap || !heap_area_at(heap, claim->range.start))
            parts->claimed[vec_push(claims, *claim)->part] = true;
    parts->runtime = parts->claimed[PART_RUNTIME];
}

// All of an arena is claimed as free; its blocks are taken out of that later.
static void claim_heap(const struct space *space, const struct heap *heap, part_claim_list *claims)
{
    vec_each (range, &heap->metadata)
        if (heap_metadata_is_apart(space, *range))
            vec_push(claims, (struct part_claim){*range, PART_MALLOC_METADATA});
    vec_each (area, &heap->areas)
        vec_push(claims, (struct part_claim){{area->range.start, area->reserved_end},
                                             area->is_one_block ? PART_MALLOC_USED : PART_MALLOC_FREE});
}

static uint64_t resident_in(const struct space *space, struct range range)
{
    scoped_coverage struct coverage resident = {0};
    coverage_add_resident(&resident, space->memory, range);
    return coverage_bytes(&resident, range);
}

// The kernel tells how much of a mapping was given up with MADV_FREE, but not where. Blocks in use are not.
static void take_lazy_free(uint64_t bytes[PARTS], uint64_t lazy_free_bytes)
{
    const enum part sources[] = {PART_MALLOC_FREE, PART_RUNTIME_IDLE, PART_ANONYMOUS, PART_RUNTIME,
                                 PART_STACKS};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        uint64_t taken = MIN(bytes[sources[i]], lazy_free_bytes - bytes[PART_RECLAIMABLE]);
        bytes[sources[i]] -= taken;
        bytes[PART_RECLAIMABLE] += taken;
    }
}

// `run` is the latest mapping that had some of the part.
static void note_largest(struct part_mapping *largest, struct part_mapping *run,
                         const struct mapping *mapping, uint64_t bytes)
{
    if (!mapping->inode || strncmp(run->path, mapping->path, sizeof run->path - 1) != 0) {
        *run = (struct part_mapping){.start = mapping->start};
        snprintf(run->path, sizeof run->path, "%s", mapping->path);
    }
    run->bytes += bytes;
    if (run->bytes > largest->bytes)
        *largest = *run;
}

static void measure_mapping(struct parts *parts, struct part_mapping runs[PARTS], const struct space *space,
                            const struct mapping *mapping, uint64_t repeated_bytes,
                            const struct part_claim *claim)
{
    const struct mapping_usage *usage = smaps_usage(&space->smaps, mapping);
    uint64_t bytes[PARTS] = {[PART_REPEATED] = MIN(repeated_bytes, usage->rss_bytes)};
    uint64_t left = usage->rss_bytes - bytes[PART_REPEATED];
    for (; left && claim->range.start < mapping->end; claim++) {
        struct range both = range_overlap(claim->range, (struct range){mapping->start, mapping->end});
        if (!range_bytes(both))
            continue;
        bool whole = both.start == mapping->start && both.end == mapping->end;
        uint64_t claimed = whole ? left : resident_in(space, both);
        bytes[claim->part] += MIN(left, claimed);
        left -= MIN(left, claimed);
    }
    uint64_t anonymous = MIN(left, usage->anonymous_bytes);
    bytes[PART_ANONYMOUS] += anonymous;
    bytes[mapping_is_shared_memory(mapping) ? PART_SHARED : PART_FILES] += left - anonymous;
    take_lazy_free(bytes, usage->lazy_free_bytes);
    for (enum part part = 0; part < PARTS; part++) {
        parts->bytes[part] += bytes[part];
        if (bytes[part])
            note_largest(&parts->largest[part], &runs[part], mapping, bytes[part]);
    }
    parts->hugetlb_bytes += usage->hugetlb_private_bytes + usage->hugetlb_shared_bytes;
}

struct census {
    struct coverage resident;
    uint64_t header_bytes, used_bytes;
};

static void count_block(void *context, struct range block)
{
    struct census *census = context;
    census->used_bytes +=
        coverage_bytes(&census->resident, (struct range){block.start - census->header_bytes, block.end});
}

static void split_arenas(struct parts *parts, struct space *space, struct heap *heap)
{
    struct census census = {.header_bytes = heap->header_bytes};
    vec_each (area, &heap->areas)
        if (!area->is_one_block)
            coverage_add_resident(&census.resident, space->memory, area->range);
    heap->reader->each_block(heap, space, count_block, &census);
    uint64_t used = MIN(census.used_bytes, parts->bytes[PART_MALLOC_FREE]);
    parts->bytes[PART_MALLOC_FREE] -= used;
    parts->bytes[PART_MALLOC_USED] += used;
    vec_each (range, &heap->trimmable)
        parts->trimmable_bytes += coverage_bytes(&census.resident, *range);
    coverage_deinit(&census.resident);
}

void parts_measure(struct parts *parts, struct heap_scan *scan, bool walked,
                   const part_claim_list *of_runtimes)
{
    struct space *space = &scan->live;
    const struct heap *heap = walked ? &scan->heap : NULL;
    scoped_free uint64_t *repeated = repeated_bytes_by_mapping(space);
    *parts = (struct parts){0};
    scoped_vec part_claim_list claims = {0};
    vec_each (ours, &space->agent_mappings)
        vec_push(&claims, (struct part_claim){{ours->start, ours->end}, PART_AGENT});
    parts->stacks = claim_stacks(space, &claims);
    claim_runtime(parts, of_runtimes, heap, &claims);
    if (heap)
        claim_heap(space, heap, &claims);
    vec_sort(&claims, range_compare);
    size_t first = 0;
    struct part_mapping runs[PARTS] = {0};
    vec_push(&claims, (struct part_claim){.range = {UINT64_MAX, UINT64_MAX}});
    vec_each (mapping, &space->smaps.maps.list) {
        while (claims.items[first].range.end <= mapping->start)
            first++;
        measure_mapping(parts, runs, space, mapping, repeated[mapping - space->smaps.maps.list.items],
                        claims.items + first);
    }
    vec_each (member, &scan->members)
        if (walked && member->heap.areas.count)
            split_arenas(parts, space, &member->heap);
    parts->trimmable_bytes = MIN(parts->trimmable_bytes, parts->bytes[PART_MALLOC_FREE]);
}
