// The table `doubt_sample`: why a process's counts are incomplete.
#pragma once

#include "store/sql.h"
#include "trace/counters/stats.h"

#define DOUBT_COLUMNS "shortages, doubt, doubted_bytes"

// The last row that was written for a process. Zero-initialise before use.
struct doubt_row {
    int64_t shortages, doubt, doubted_bytes;
};

// Writes a row if the figures differ from `last`, and renews that.
void doubts_write(struct sql *sql, int64_t moment, int64_t process, const struct stats *stats,
                  struct doubt_row *last);
// DOUBT_COLUMNS start at the column `first` of `row`.
void doubts_read(struct stats *stats, sqlite3_stmt *row, int first);
