#include "inspection/self_check.h"

#include "base/page.h"

#include <math.h>

#define NOTICEABLE_BYTES ((int64_t)(16 * MIB)) // a smaller difference is stacks, caches and rounding
#define BLOCK_OVERHEAD_BYTES 32
#define SMALL_BLOCK_BYTES 2048 // a block of this size shares its pages, so it can hardly stay out of RSS
#define UNMAPPING_MS 1000      // how long the pages of a mapping may stay in RSS after munmap was counted

struct check {
    bool begun;
    uint32_t resets;
    struct residency start; // when counting began
    int64_t start_huge_bytes;
    int64_t beyond_heap_bytes; // that the sites held, when the allocators were last asked
    // All that had been unmapped at two earlier samples. The older one is at least UNMAPPING_MS ago.
    int64_t older_unmapped_bytes, newer_unmapped_bytes, newer_elapsed_ms;
};

static const struct slot_type check_slot = {.size = sizeof(struct check)};

// Page cache is no allocation.
static int64_t own_bytes(const struct residency *size)
{
    return size->rss_bytes - size->file_bytes + size->swap_bytes;
}

static int64_t impossible_bytes(const struct stats *stats, const struct residency *size)
{
    int64_t small_bytes = 0;
    vec_each (site, &stats->sites)
        if (site_is_malloc(site) && site->live_blocks > 0 &&
            site->live_bytes / site->live_blocks <= SMALL_BLOCK_BYTES)
            small_bytes = checked_add(small_bytes, site->live_bytes);
    // The margins leave room for an estimate's error.
    if (small_bytes / 2 > own_bytes(size) + NOTICEABLE_BYTES)
        return small_bytes - own_bytes(size);
    return stats->live_bytes / 2 > size->vsz_bytes ? stats->live_bytes - size->vsz_bytes : 0;
}

// The sizes were read before the counters, and the process may have grown in between.
static int64_t confirmed_impossible_bytes(const struct target *target)
{
    const struct stats *stats = &target->snapshot.stats;
    struct residency later = target->residency;
    if (!impossible_bytes(stats, &later))
        return 0;
    if (!residency_read(&later, &target->process, target_can(target, TARGET_READABLE), target->trace))
        return stats->doubt == DOUBT_FREES ? stats->doubted_bytes : 0;
    return impossible_bytes(stats, &later);
}

// What may still be in RSS of the mappings that count as gone.
static int64_t unmapping_bytes(struct check *check, const struct snapshot *snapshot)
{
    int64_t unmapped = 0, below_peaks = 0;
    vec_each (site, &snapshot->stats.sites) {
        if (site->mapping) {
            unmapped = checked_add(unmapped, checked_change(site->live_bytes, site->total_bytes));
            below_peaks = checked_add(below_peaks, checked_change(site->live_bytes, site->peak_bytes));
        }
    }
    if (snapshot->elapsed_ms - check->newer_elapsed_ms >= UNMAPPING_MS) {
        check->older_unmapped_bytes = check->newer_unmapped_bytes;
        check->newer_unmapped_bytes = unmapped;
        check->newer_elapsed_ms = snapshot->elapsed_ms;
    }
    return MAX(MIN(checked_change(check->older_unmapped_bytes, unmapped), below_peaks), 0);
}

// The memory that `bytes` take in blocks of the average size. With no block to go by, the worst is assumed.
static double with_overhead(double bytes, int64_t allocs, int64_t total_bytes)
{
    return bytes * (1 + BLOCK_OVERHEAD_BYTES * (total_bytes > 0 ? (double)allocs / (double)total_bytes : 1));
}

// An allocator may keep whatever it once needed, so the peak counts. An estimate is taken at the top of its
// range.
static double explained_bytes(const struct stats *stats, double sample_bytes)
{
    double live = (double)stats->live_bytes + BLOCK_OVERHEAD_BYTES * (double)stats->live_blocks, at_peak = 0;
    vec_each (site, &stats->sites)
        if (site_is_malloc(site))
            at_peak += with_overhead((double)site->at_peak_bytes, site->allocs, site->total_bytes);
    double error = 3 * sample_bytes + 2 * sqrt((double)MAX(stats->peak_bytes, 0) * sample_bytes);
    return MAX(live, at_peak) + with_overhead(error, stats->allocs, stats->total_bytes) +
           (double)stats->mmap_bytes;
}

static enum doubt likeliest_cause(const struct target *target, const struct residency *start, int64_t missing)
{
    const struct residency *size = &target->residency;
    const struct runtime *runtime = target_runtime(target);
    if (size->stack_bytes - start->stack_bytes > missing / 2)
        return DOUBT_STACK;
    // An interpreter's objects are counted. A VM's are not, and ZGC keeps them in shared memory.
    if (runtime && !runtime->scripts)
        return DOUBT_RUNTIME;
    if (size->shmem_bytes - start->shmem_bytes > missing / 2)
        return DOUBT_SHARED;
    if (target->snapshot.stats.total_bytes > missing && size->data_bytes - start->data_bytes > missing / 2)
        return DOUBT_KEPT;
    return size->data_bytes - start->data_bytes > missing / 2 ? DOUBT_UNKNOWN : DOUBT_OLDER;
}

// Only where one huge page is more than we would otherwise notice.
static int64_t large_huge_bytes(const struct target *target)
{
    scoped_free char *rollup =
        huge_page_bytes() < NOTICEABLE_BYTES ? NULL : process_read_file(&target->process, "smaps_rollup");
    return (int64_t)status_number(rollup ?: "", "AnonHugePages");
}

// Touching one byte can bring in a huge page.
static bool is_noticeable(const struct target *target, const struct check *check, int64_t missing,
                          int64_t growth)
{
    return missing > NOTICEABLE_BYTES && missing > growth / 2 &&
           (missing > NOTICEABLE_BYTES + (int64_t)huge_page_bytes() ||
            large_huge_bytes(target) <= check->start_huge_bytes);
}

void self_check_sample(struct target *target)
{
    struct check *check = target_slot(target, &check_slot);
    struct stats *stats = &target->snapshot.stats;
    if (!check->begun || check->resets != stats->resets)
        *check = (struct check){.begun = true,
                                .resets = stats->resets,
                                .start = target->residency,
                                .start_huge_bytes = large_huge_bytes(target)};
    int64_t growth = own_bytes(&target->residency) - own_bytes(&check->start);
    double explained = explained_bytes(stats, (double)stats->sampling.longest_bytes) +
                       (double)unmapping_bytes(check, &target->snapshot);
    int64_t missing = growth - (int64_t)fmax(0, fmin(explained, (double)growth));
    stats->doubted_bytes = confirmed_impossible_bytes(target) ?: check->beyond_heap_bytes;
    stats->doubt = stats->doubted_bytes ? DOUBT_FREES : DOUBT_NONE;
    // What was dropped has its own note.
    if (!stats->doubt && !stats->dropped && is_noticeable(target, check, missing, growth)) {
        stats->doubt = likeliest_cause(target, &check->start, missing);
        stats->doubted_bytes = missing;
    }
}

// The blocks of a pool, or of a runtime's own allocator, may lie outside every heap.
bool self_check_heap(struct target *target, uint64_t used_bytes)
{
    const struct stats *stats = &target->snapshot.stats;
    struct check *check = target_slot(target, &check_slot);
    int64_t total_before = stats->total_bytes;
    if (!target->snapshot.tracing || target->trace->scripts.tables[0] ||
        target->options->trace.pool_hooks.count)
        return false;
    check->beyond_heap_bytes = 0;
    target_sample(target);
    // The heap was read between the two samples: only what was live all that time must have been in it.
    int64_t stayed_bytes =
        checked_change(checked_change(total_before, stats->total_bytes), stats->live_bytes);
    int64_t beyond = checked_change((int64_t)used_bytes, stayed_bytes);
    if (beyond > (int64_t)used_bytes / 2 + (stats->estimated ? NOTICEABLE_BYTES : (int64_t)MIB))
        check->beyond_heap_bytes = beyond;
    self_check_sample(target);
    return check->beyond_heap_bytes != 0;
}
