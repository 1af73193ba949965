// Where CPython keeps its small objects: in pools that it maps itself, and that a header gives away.
#include "python/pools.h"

#include "memory/space.h"
#include "python/python.h"

static void find_in_run(struct space *space, const struct page_run *run, range_list *ranges)
{
    for (uint64_t at = round_up(run->start, POOL_BYTES); at < run->end; at += POOL_BYTES)
        if (pool_block_bytes((const struct pool_header *)space_stream(space, at)))
            ranges_append(ranges, (struct range){at, at + POOL_BYTES});
}

void python_find_pools(struct space *space, range_list *ranges)
{
    vec_each (mapping, &space->smaps.maps.list) {
        scoped_vec page_runs runs = {0};
        if (!*mapping->path && smaps_usage(&space->smaps, mapping)->anonymous_bytes)
            memory_runs(space->memory, (struct range){mapping->start, mapping->end}, &runs);
        vec_each (run, &runs)
            if (run->kind == RUN_RESIDENT)
                find_in_run(space, run, ranges);
    }
}
