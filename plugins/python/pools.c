// Where CPython keeps its small objects: in pools that it maps itself, and that a header gives away.
#include "python/pools.h"

#include "memory/space.h"
#include "python/python.h"

static void find_in_run(struct space *space, const struct page_run *run, range_list *ranges)
{
    for (uint64_t at = round_up(run->start, OLD_POOL_BYTES), bytes; at < run->end; at += bytes) {
        const struct pool_header *header = (const struct pool_header *)space_stream(space, at);
        bytes = at % POOL_BYTES == 0 && pool_block_bytes(header, POOL_BYTES) ? POOL_BYTES : OLD_POOL_BYTES;
        if (pool_block_bytes(header, bytes))
            ranges_append(ranges, (struct range){at, at + bytes});
    }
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
