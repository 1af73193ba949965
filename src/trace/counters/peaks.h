// Reading the peak that the agent keeps (agent/counting/peak.h), and adding what the readings themselves
// show.
#pragma once

#include "trace/counters/known_site.h"
#include "trace/counters/stats.h"

// Of one of the agent's sites.
struct peak_account {
    int64_t peak_bytes;    // the highest that is known
    int64_t at_peak_bytes; // when the heap held `peaks.heap_bytes`
};

// What is needed of it only during one reading.
struct peak_reading {
    int64_t live_bytes; // as published
    uint32_t owner;     // the site whose `struct site_peak` it uses
};

// Safe on a zero-initialised struct.
struct peaks {
    VEC(struct peak_account) accounts; // by site
    VEC(struct peak_reading) readings; // likewise
    int64_t heap_bytes;
};

void peaks_deinit(struct peaks *peaks);

// Call it for each site, in the order of the ids, before peaks_read().
void peaks_take_site(struct peaks *peaks, uint32_t id, const struct site *record);
void peaks_read(struct peaks *peaks, const struct region_file *region, const struct site_table *site_table);
// Call it for each tally of the idle bank, read after peaks_read().
void peaks_take_tally(struct peaks *peaks, const struct tally *tally);
// Call it after the last tally.
void peaks_end_reading(struct peaks *peaks);
// Sets the peaks of `stats`, whose sites and totals are up to date.
void peaks_fill(struct peaks *peaks, const struct site_table *site_table, struct stats *stats);

// Only while the agent publishes nothing: see CUT_RESETTING.
void peaks_reset(struct peaks *peaks, const struct region_file *region);

// Changes the published live bytes of a site that is its own owner, and of the heap. Only while no thread can
// run in the agent.
void peaks_adjust(const struct region_file *region, uint32_t site, int64_t bytes);
