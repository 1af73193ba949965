#include "analysis/lost_blocks.h"

#include "analysis/native_heap.h"

static bool mark(struct heap_scan *scan, void *reach, struct error *err)
{
    return references_read(reach, scan, err);
}

bool lost_blocks_find(struct lost_blocks *blocks, struct target *target, struct heap_scan_options options,
                      struct notes *notes, struct error *err)
{
    SCOPED(reach_deinit) struct reach reach = {0};
    options.work = mark;
    options.context = &reach;
    options.may_mirror = target_can(target, TARGET_INJECTABLE);
    if (!native_scan(target, &blocks->scan, options, notes, err))
        return false;
    target_sample(target); // for the sites that are new
    if (!lost_find(&blocks->lost, &blocks->scan, &reach,
                   target->trace ? target->trace->counter_reader : NULL))
        return error_cancelled(err);
    return heap_scan_check_alive(&target->modules, err);
}

void lost_blocks_deinit(struct lost_blocks *blocks)
{
    lost_deinit(&blocks->lost);
    heap_scan_deinit(&blocks->scan);
}

struct stack *lost_group_stack(const struct target *target, const struct lost_group *group)
{
    return group->site == NO_SITE ? NULL : counter_reader_stack(target->trace->counter_reader, group->site);
}
