#include "analysis/rss_split.h"

#include "analysis/native_heap.h"
#include "base/clock.h"
#include "base/progress.h"

struct splitting {
    struct rss_split *split;
    const struct heap_scan_options *options;
};

// Also of a runtime that has been loaded since the attach.
static void find_runtime_heaps(struct space *space, part_claim_list *claims)
{
    scoped_vec runtime_list runtimes = {0};
    runtimes_detect(space->modules, &runtimes);
    vec_each (runtime, &runtimes) {
        scoped_vec range_list own = {0};
        if ((*runtime)->find_heap)
            (*runtime)->find_heap(space, &own);
        vec_each (range, &own)
            vec_push(claims, (struct part_claim){*range, PART_RUNTIME});
        if ((*runtime)->find_parts)
            (*runtime)->find_parts(space, claims);
    }
}

// They are blocks of malloc's, which the runtime has cleared, and so resident unless they were swapped out.
static void take_direct_buffers(struct parts *parts, struct space *space, enum part source)
{
    scoped_vec runtime_list runtimes = {0};
    runtimes_detect(space->modules, &runtimes);
    vec_each (runtime, &runtimes) {
        int64_t bytes = (*runtime)->direct_buffer_bytes ? (*runtime)->direct_buffer_bytes(space) : UNKNOWN;
        if (bytes == UNKNOWN)
            continue;
        uint64_t taken = MIN((uint64_t)bytes, parts->bytes[source]);
        parts->bytes[source] -= taken;
        parts->bytes[PART_DIRECT_BUFFERS] += taken;
        parts->claimed[PART_DIRECT_BUFFERS] = true;
    }
}

static void measure(struct rss_split *split, struct heap_scan *scan, bool walked)
{
    scoped_vec part_claim_list runtime_heaps = {0};
    split->walked_ms = clock_now_ms();
    find_runtime_heaps(&scan->live, &runtime_heaps);
    parts_measure(&split->parts, scan, walked, &runtime_heaps);
    take_direct_buffers(&split->parts, &scan->live, walked ? PART_MALLOC_USED : PART_ANONYMOUS);
    split->swap_bytes = scan->live.swap_bytes;
}

// The parts come first, while the walk is fresh.
static bool measure_and_work(struct heap_scan *scan, void *context, struct error *err)
{
    (void)err;
    const struct splitting *splitting = context;
    measure(splitting->split, scan, true);
    struct error failure = {0};
    if (!splitting->options->work(scan, splitting->options->context, &failure))
        splitting->split->unfinished = failure;
    return !progress_cancelled();
}

static bool take_with_work(struct rss_split *split, struct target *target, struct heap_scan_options options,
                           struct notes *notes)
{
    scoped_heap_scan struct heap_scan scan = {0};
    struct heap_scan_options both = options;
    struct splitting splitting = {split, &options};
    both.work = measure_and_work;
    both.context = &splitting;
    struct error failure;
    bool walked = native_scan(target, &scan, both, notes, &failure);
    if (!walked)
        split->unfinished = failure;
    return walked;
}

static bool take_alone(struct rss_split *split, struct target *target, struct heap_scan_options options,
                       struct notes *notes, struct error *err)
{
    scoped_heap_scan struct heap_scan scan = {0};
    options.work = NULL;
    options.keep_blocks = false;
    bool walked = native_scan(target, &scan, options, notes, err);
    if (!walked) {
        if (progress_cancelled() || !target_can(target, TARGET_READABLE))
            return false;
        split->unwalked = *err;
        space_close(&scan.live);
        if (!space_open(&scan.live, &target->modules, (struct space_options){0}, err))
            return false;
    }
    measure(split, &scan, walked);
    return true;
}

bool rss_split_take(struct rss_split *split, struct target *target, struct heap_scan_options options,
                    struct notes *notes, struct error *err)
{
    *split = (struct rss_split){0};
    bool taken = options.work && take_with_work(split, target, options, notes);
    if (!taken && !progress_cancelled() && !take_alone(split, target, options, notes, err))
        return false;
    return progress_cancelled() ? error_cancelled(err) : heap_scan_check_alive(&target->modules, err);
}
