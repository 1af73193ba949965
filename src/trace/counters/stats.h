// What the agent has counted, as plain data.
#pragma once

#include "base/checked.h"
#include "symbols/frame.h"

struct site_stats {
    uint32_t id;
    bool mapping;    // of kind mmap: address space, which stays out of the heap's totals
    bool managed;    // of objects in a runtime's own heap, which stay out of them too, and have no peaks
    bool estimated;  // some of its blocks were sampled
    bool superseded; // the depth was raised, and deeper rows get the new blocks of these calls
    int64_t live_bytes, live_blocks, total_bytes, allocs, frees, temporary;
    int64_t peak_bytes;               // its own highest live bytes, or UNKNOWN
    int64_t at_peak_bytes;            // its live bytes when the heap was at `stats.peak_bytes`, or UNKNOWN
    double mean_life_ms, max_life_ms; // of the freed blocks; NAN if there are none
    double growth_bytes_per_s;        // over the last 5 to 10 seconds; NAN at first
    struct stack *stack;              // lasts as long as the target

    // After the depth was raised:
    uint32_t lineage; // for a superseded row and its successors, the id of the oldest of them; else 0

    // After it was lowered, for stats_merge():
    uint32_t row;           // the id of the row that it joins; 0 if that is its own
    struct stack *cut;      // its stack at the depth; NULL if that is `stack`
    int64_t peak_sum_bytes; // in a row of several parts, the most that its peak can have been; else 0
    uint32_t next_part;     // for stats_next_part(): an index in `stats.parts`, plus 1
};

static inline bool site_is_malloc(const struct site_stats *site)
{
    return !site->mapping && !site->managed;
}

static inline const char *site_kind_name(const struct site_stats *site)
{
    return site->managed ? "managed" : site->mapping ? "mmap" : "malloc";
}

// A number below 3, which differs for each kind.
static inline unsigned site_kind_number(const struct site_stats *site)
{
    return site->managed ? 2 : site->mapping;
}

typedef VEC(struct site_stats) site_stats_list;

// What the counts probably miss, when they disagree with what the kernel or the allocator says. Recordings
// keep these numbers.
enum doubt {
    DOUBT_NONE,
    DOUBT_FREES, // more is live than the process has
    // Most of the growth has no site. It is:
    DOUBT_SHARED,  // in shared memory
    DOUBT_RUNTIME, // in a runtime's own heap
    DOUBT_OLDER,   // in addresses that were taken before we counted
    DOUBT_KEPT,    // free, and kept by the allocator
    DOUBT_UNKNOWN, // taken in some way that we do not see
    DOUBT_STACK,   // in the main thread's stack
    DOUBTS,
};

struct sampling_stats {
    int64_t bytes;         // between samples now; 0 is exact
    int64_t longest_bytes; // of the intervals that the figures come from.
    bool automatic;
    // If it is automatic: the share of one core that tracing takes, and would if it were exact. NAN at first.
    double cost_percent, exact_cost_percent;
};

// Since the attach or the last reset.
struct stats {
    site_stats_list sites; // by rising id; only those that have allocated
    site_stats_list parts; // the same before stats_merge(); empty if that changed nothing
    int64_t live_bytes, live_blocks, peak_bytes, total_bytes, allocs, frees, mmap_bytes;
    int64_t dropped;
    int64_t older_frees; // of blocks that were not counted; only its changes matter. Too low while sampling
    bool estimated;
    struct sampling_stats sampling;
    unsigned shortages; // an `enum shortage`
    enum doubt doubt;
    int64_t doubted_bytes; // by how much they disagree
    uint32_t resets;       // by this inspector: figures with different values cannot be compared
};

// Frees the lists. Safe on zero-initialised stats.
void stats_deinit(struct stats *stats);
// The site with this id, or the row that it was merged into, or NULL.
const struct site_stats *stats_site(const struct stats *stats, uint32_t id);
// Fills the totals, apart from the peak, from the sites.
void stats_add_up(struct stats *stats);
// Whether something is known or suspected to be missing.
bool stats_are_incomplete(const struct stats *stats);

// Adds the counts of `site`, but not its peaks. Without `living`, what it holds is left out too.
void site_stats_add(struct site_stats *total, const struct site_stats *site, bool living);

// Sums the sites that share a `row`. Whoever fills the sites calls stats_unmerge() before and this after.
void stats_merge(struct stats *stats);
void stats_unmerge(struct stats *stats);
// From unmerged stats, where they come last.
void stats_drop_managed(struct stats *stats);

// The sites as the agent counts them. Unlike rows, they keep their ids and stacks through a change of depth,
// so this is what histories follow.
static inline const site_stats_list *stats_parts(const struct stats *stats)
{
    return stats->parts.count ? &stats->parts : &stats->sites;
}

// The part of `row` after `part`, or its first for NULL; NULL at the end.
const struct site_stats *stats_next_part(const struct stats *stats, const struct site_stats *row,
                                         const struct site_stats *part);
#define stats_each_part(part, stats, row) \
    for (const struct site_stats *part = NULL; (part = stats_next_part(stats, row, part));)
