// Follows copy-on-write in one process. A background thread keeps the accounts, so that no sample is lost
// while the main one names stacks or waits for the user.
#pragma once

#include "pages/copies.h"

struct cow_total {
    const struct copy_site *site; // only its stack may be read; it lasts as long as the tracker
    uint64_t bytes;
};

struct cow_stats {
    VEC(struct cow_total) sites;
    unattributed_list unattributed; // the names belong to the tracker
    uint64_t lost_faults;
    bool exact;                  // see struct copies
    bool sees_kernel;            // see faults_see_kernel()
    const struct error *refusal; // why there are no sites, or NULL
};

void cow_stats_deinit(struct cow_stats *stats);

struct cow;

// `process` must outlive the tracker. NULL on failure. Where perf is refused the tracker still counts pages.
struct cow *cow_start(const struct process *process, struct error *err);
// The figures up to now, which takes an inventory.
void cow_read(struct cow *cow, struct cow_stats *stats);
// Stops watching; the figures stay. It also stops when the process ends.
void cow_stop(struct cow *cow);
// Why perf was refused, or NULL.
const struct error *cow_refusal(const struct cow *cow);
void cow_destroy(struct cow *cow);
