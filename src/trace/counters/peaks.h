// Reading the peak that the agent keeps (agent/counting/peak.h), and adding what the readings themselves
// show.
#pragma once

#include "trace/counters/known_site.h"
#include "trace/counters/stats.h"

// Of one of the agent's sites.
struct peak_account {
    uint32_t owner;        // the site whose `struct site_peak` it uses
    int64_t live_bytes;    // as published, at the last peaks_read()
    int64_t peak_bytes;    // the highest that is known
    int64_t at_peak_bytes; // when the heap held `peaks.heap_bytes`
};

// Safe on a zero-initialised struct.
struct peaks {
    VEC(struct peak_account) accounts; // by site
    int64_t heap_bytes;
};

void peaks_deinit(struct peaks *peaks);

// Call it for each site, in the order of the ids, before peaks_read().
void peaks_take_site(struct peaks *peaks, uint32_t id, const struct site *record);
void peaks_read(struct peaks *peaks, const struct region_file *region, const struct site_table *site_table);
// Call it for each tally of the idle bank, read after peaks_read().
void peaks_take_tally(struct peaks *peaks, const struct tally *tally);
// Sets the peaks of `stats`, whose sites and totals are up to date.
void peaks_fill(struct peaks *peaks, const struct site_table *site_table, struct stats *stats);

// Only while the agent publishes nothing: see CUT_RESETTING.
void peaks_reset(struct peaks *peaks, const struct region_file *region);

// Changes the published live bytes of a site that is its own owner, and of the heap. Only while no thread can
// run in the agent.
void peaks_adjust(const struct region_file *region, uint32_t site, int64_t bytes);
