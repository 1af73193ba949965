// What each block points at: 8 bytes a block, and 4 for each pointer beyond a block's first two.
#pragma once

#include "graph/blocks.h"

// A link is a block's index plus 1, or 0 for none, and may have this flag.
#define LINK_MORE (1U << 31)
_Static_assert(BLOCKS_MAX < LINK_MORE, "an index leaves room for the flag");

// One block in so many is a waypoint.
#define WAYPOINT_STRIDE 64

// A block's first two links are stored inline, so that a step from block to block is one cache miss. If
// `second` has LINK_MORE, its other bits are an index into `spilled`, where the remaining links follow; all
// but the last have the flag.
struct link_pair {
    uint32_t first, second;
};

struct links {
    uint32_t count, capacity;
    uint32_t last_spilled; // the block whose links end `spilled`
    struct link_pair *pairs;
    VEC(uint32_t) spilled;
    uint32_t (*leaps)[2]; // for each waypoint, shortcuts to two distant blocks that it reaches; or NULL
};

// links_deinit() is also safe on a zero-initialised struct.
void links_init(struct links *links, uint32_t count);
void links_deinit(struct links *links);

// Adds one block.
void links_grow(struct links *links);

// A block's links are added together, or after links_reopen(). False if it added nothing: the link was a
// repeat, or links_are_full().
bool links_add(struct links *links, uint32_t source, uint32_t link);
void links_reopen(struct links *links, uint32_t source);
bool links_are_full(const struct links *links);

// Along a list, a search waits for one cache miss after another. This follows the first and the second links
// from many waypoints at once, each to the next waypoint; a search that takes those leaps too is soon under
// way in many parts of the list.
void links_find_leaps(struct links *links);

static inline uint32_t link_target(uint32_t link)
{
    return (link & ~LINK_MORE) - 1;
}

// NULL if both links are inline.
static inline const uint32_t *links_spilled(const struct links *links, struct link_pair pair)
{
    return pair.second & LINK_MORE ? &links->spilled.items[pair.second & ~LINK_MORE] : NULL;
}

static inline bool links_can_add(const struct links *links, uint32_t source)
{
    return !(links->pairs[source].second & LINK_MORE) || source == links->last_spilled;
}

// Both give NULL after the last link.
static inline uint32_t *links_first(const struct links *links, uint32_t source)
{
    return links->pairs[source].first ? &links->pairs[source].first : NULL;
}

static inline uint32_t *links_next(const struct links *links, uint32_t source, uint32_t *link)
{
    struct link_pair *pair = &links->pairs[source];
    if (link != &pair->first)
        return *link & LINK_MORE ? link + 1 : NULL;
    if (pair->second & LINK_MORE)
        return &links->spilled.items[pair->second & ~LINK_MORE];
    return pair->second ? &pair->second : NULL;
}
