// Interned stacks. Two stacks are the same site when their 64-bit hashes are equal.
#pragma once

#include "agent/agent.h"

// In place of a site, for what one of our own libraries allocates. Such a block is not recorded.
#define SITE_OURS UINT32_MAX

// A site's hash starts from its kind and takes in each frame.
INLINE uint64_t hash_kind(enum site_kind kind)
{
    return kind + 1;
}

INLINE uint64_t hash_frame(uint64_t hash, uint64_t frame)
{
    return mix(hash ^ frame);
}

// Each gives 0 when there is no room. This one may overwrite `frames`.
uint32_t sites_intern(uint64_t hash, enum site_kind kind, uint64_t *frames, uint32_t count);
// The site for the blocks whose own stack has found none.
uint32_t sites_no_room(enum site_kind kind);
// `base` may be 0, for such a block.
uint32_t sites_sampled(uint32_t base, uint64_t sample_bytes);

// A scribbled index leads to site 0, which nobody reads.
INLINE uint32_t site_checked(uint64_t index)
{
    return likely(index < LAYOUT.site_count) ? (uint32_t)index : 0;
}

INLINE struct site *site_at(uint64_t index)
{
    return &REGION_ARRAY(struct site, sites)[site_checked(index)];
}

INLINE uint32_t site_owner(uint32_t index)
{
    return site_checked(site_peak_owner(site_at(index), index));
}
