#include "agent/shadow.h"

// A shadow is never taken back, so they get a fixed allowance and a quarter of what the tries hold.
#define SHADOWS_FREE 512
#define NODES_A_SHADOW 32

void shadow_create(uint64_t key)
{
    struct region_usage *usage = &REGION->usage;
    if (LOAD(usage->shadows) >= SHADOWS_FREE + LOAD(usage->nodes) / NODES_A_SHADOW)
        return;
    uint32_t shadow = region_claim(&usage->shadows, 1, 1, LAYOUT.shadow_count, SHADOW_BYTES);
    if (shadow != UINT32_MAX)
        SWAP_IF(REGION->stretches[stretch_index(key)], 0, stretch_entry(key, shadow));
}
