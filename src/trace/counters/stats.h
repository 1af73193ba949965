// What the agent has counted, as plain data.
#pragma once

#include "base/checked.h"
#include "symbols/frame.h"

struct site_stats {
    uint32_t id;
    bool mapping;   // of kind mmap: address space, which stays out of the heap's totals
    bool estimated; // some of its blocks were sampled
    int64_t live_bytes, live_blocks, total_bytes, allocs, frees, temporary;
    int64_t peak_bytes;               // its own highest live bytes, or UNKNOWN
    int64_t at_peak_bytes;            // its live bytes when the heap was at `stats.peak_bytes`, or UNKNOWN
    double mean_life_ms, max_life_ms; // of the freed blocks; NAN if there are none
    double growth_bytes_per_s;        // over the last 5 to 10 seconds; NAN at first
    struct stack *stack;              // lasts as long as the target; the same pointer for the same site
};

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
    DOUBTS,
};

// Since the attach or the last reset.
struct stats {
    VEC(struct site_stats) sites; // by rising id; only those that have allocated
    int64_t live_bytes, live_blocks, peak_bytes, total_bytes, allocs, frees, mmap_bytes;
    int64_t dropped;
    int64_t older_frees; // of blocks that were not counted; only its changes matter. Too low while sampling
    bool estimated;
    unsigned shortages; // an `enum shortage`; recordings do not keep it
    enum doubt doubt;
    int64_t doubted_bytes; // by how much they disagree
    uint32_t resets;       // by this inspector: figures with different values cannot be compared
};

// The site with this id, or NULL.
const struct site_stats *stats_site(const struct stats *stats, uint32_t id);
// Fills the totals, apart from the peak, from the sites.
void stats_add_up(struct stats *stats);
// Whether something is known or suspected to be missing.
bool stats_are_incomplete(const struct stats *stats);
