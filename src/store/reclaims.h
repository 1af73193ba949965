// The table `reclaim_sample`: what verdicts need to know of memory that is given back without the agent
// counting it, by a garbage collector or by frees of older blocks.
#pragma once

#include "inspection/snapshot.h"
#include "store/sql.h"

#define RECLAIM_FIELDS 10
#define RECLAIM_COLUMNS                                                                               \
    "older_frees, collector, collections, collection_due, old_collections, floor_bytes, used_bytes, " \
    "committed_bytes, limit_bytes, growth_percent"

// The last row that was written for a process. Zero-initialise before use.
struct reclaim_row {
    bool written;
    int64_t fields[RECLAIM_FIELDS];
};

// Writes a row if the figures differ from `last`, and renews that.
void reclaims_write(struct sql *sql, int64_t moment, int64_t process, const struct snapshot *snapshot,
                    struct reclaim_row *last);
// RECLAIM_COLUMNS start at the column `first` of `row`.
void reclaims_read(struct snapshot *snapshot, sqlite3_stmt *row, int first);
// For a recording that has no such row, or none yet.
void reclaims_clear(struct snapshot *snapshot);
