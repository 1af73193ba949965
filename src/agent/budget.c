// The memory limit.
#include "agent/agent.h"

uint32_t region_claim(uint32_t *used, uint32_t first, uint32_t count, uint32_t capacity, uint64_t bytes)
{
    // Look first, so that the counters stop rising once we are full and cannot wrap.
    if (LOAD(REGION->usage.bytes) + bytes > LAYOUT.limit_bytes ||
        (uint64_t)first + LOAD(*used) + count > capacity)
        return UINT32_MAX;
    ADD(REGION->usage.bytes, bytes);
    uint64_t index = (uint64_t)first + ADD(*used, count);
    return index + count <= capacity ? (uint32_t)index : UINT32_MAX;
}

void region_drop(void)
{
    ADD(REGION->usage.dropped, 1);
}
