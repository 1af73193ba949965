// The quick part of the table of live blocks. A stretch of the heap in which blocks keep coming and going
// gets a shadow, with a place for each address: no search, and no atomic instruction. Blocks that were there
// before, and those that do not fit a place, stay in the tries. So do sampled ones: a block here weighs 1.
#pragma once

#include "agent/agent.h"

// Gives the stretch of `key` a shadow, if it is dense and the budget has room.
void shadow_create(uint64_t key);

// Neighbours in the heap are neighbours here; heaps that lie a multiple of 64 MiB apart are not.
INLINE uint32_t stretch_index(uint64_t key)
{
    return ((key >> STRETCH_SHIFT) + (key >> 26) * 0x9e5) % REGION_STRETCHES;
}

// False if `key` has no place.
INLINE bool shadow_find(uint64_t key, uint64_t **place)
{
    uint64_t shadow = LOAD(REGION->stretches[stretch_index(key)]) ^ stretch_entry(key, 0);
    if (unlikely(shadow >= LAYOUT.shadow_count || key % SHADOW_GRAIN))
        return false;
    *place = &REGION_ARRAY(uint64_t, shadows)[shadow * SHADOW_PLACES + key / SHADOW_GRAIN % SHADOW_PLACES];
    return true;
}

// Blocks that lie together tend to be freed together, in either direction.
INLINE void shadow_prefetch_around(const uint64_t *place)
{
    __builtin_prefetch(place - 16, 1);
    __builtin_prefetch(place - 8, 1);
    __builtin_prefetch(place + 8, 1);
    __builtin_prefetch(place + 16, 1);
}

// Notes a free that had to search. The busiest stretches are the first to count to 256.
INLINE void shadow_missed(uint64_t key)
{
    uint32_t index = stretch_index(key);
    if (!REGION->stretches[index] && unlikely(++state.misses[index] == 0))
        shadow_create(key);
}
