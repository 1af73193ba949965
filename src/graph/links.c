#include "graph/links.h"

#include <sys/param.h>

#define WALKERS 256
#define LEAP_STEPS_MAX (4 * WAYPOINT_STRIDE) // a cycle may have no waypoint

void links_init(struct links *links, uint32_t count)
{
    *links = (struct links){
        .count = count, .capacity = count, .pairs = large_table_create(count * sizeof *links->pairs)};
    large_table_reserve(&links->spilled);
}

void links_deinit(struct links *links)
{
    free(TAKE(links->pairs));
    free(TAKE(links->leaps));
    vec_deinit(&links->spilled);
}

void links_grow(struct links *links)
{
    if (links->count == links->capacity) {
        links->capacity = MAX(2 * links->capacity, TABLE_MIN_BYTES / sizeof *links->pairs);
        links->pairs = xreallocarray(links->pairs, links->capacity, sizeof *links->pairs);
    }
    links->pairs[links->count++] = (struct link_pair){0};
}

bool links_add(struct links *links, uint32_t source, uint32_t link)
{
    struct link_pair *pair = &links->pairs[source];
    if (link == pair->first || link == pair->second || links_are_full(links))
        return false;
    if (!pair->second) {
        *(pair->first ? &pair->second : &pair->first) = link;
        return true;
    }
    if (!(pair->second & LINK_MORE)) {
        vec_push(&links->spilled, pair->second);
        pair->second = LINK_MORE | (uint32_t)(links->spilled.count - 1);
        links->last_spilled = source;
    }
    uint32_t *last = &links->spilled.items[links->spilled.count - 1];
    if (*last == link)
        return false;
    *last |= LINK_MORE;
    vec_push(&links->spilled, link);
    return true;
}

void links_reopen(struct links *links, uint32_t source)
{
    if (links_are_full(links))
        return;
    uint32_t at = links->pairs[source].second & ~LINK_MORE;
    links->pairs[source].second = LINK_MORE | (uint32_t)links->spilled.count;
    links->last_spilled = source;
    while (*vec_push(&links->spilled, links->spilled.items[at++]) & LINK_MORE)
        continue;
}

bool links_are_full(const struct links *links)
{
    return links->spilled.count >= LINK_MORE;
}

static uint32_t nth_link(const struct links *links, uint32_t block, unsigned n)
{
    struct link_pair pair = links->pairs[block];
    const uint32_t *spilled = links_spilled(links, pair);
    return !n ? pair.first : spilled ? *spilled & ~LINK_MORE : pair.second;
}

struct walker {
    uint32_t waypoint, at, steps;
};

// Follows link `n` one block further. False once `walker` has ended, and its leap is stored.
static bool step(struct links *links, struct walker *walker, unsigned n)
{
    uint32_t link = nth_link(links, walker->at, n);
    if (link)
        walker->at = link_target(link);
    __builtin_prefetch(&links->pairs[walker->at]);
    if (link && walker->at % WAYPOINT_STRIDE && ++walker->steps < LEAP_STEPS_MAX)
        return true;
    links->leaps[walker->waypoint][n] = walker->at + 1;
    return false;
}

static void find_leaps(struct links *links, uint32_t waypoints, unsigned n)
{
    struct walker walkers[WALKERS];
    for (uint32_t next = 0, count = 0; count || next < waypoints;) {
        for (; count < WALKERS && next < waypoints; next++)
            walkers[count++] = (struct walker){.waypoint = next, .at = next * WAYPOINT_STRIDE};
        for (uint32_t i = 0; i < count; i++)
            if (!step(links, &walkers[i], n))
                walkers[i] = walkers[--count];
    }
}

void links_find_leaps(struct links *links)
{
    uint32_t waypoints = (uint32_t)(round_up(links->count, WAYPOINT_STRIDE) / WAYPOINT_STRIDE);
    links->leaps = xcalloc(waypoints, sizeof *links->leaps);
    for (unsigned n = 0; n < COUNT_OF(*links->leaps); n++)
        find_leaps(links, waypoints, n);
}
