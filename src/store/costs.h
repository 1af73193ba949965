// The table `cost_sample`: whether sampling is automatic, and what tracing costs then.
#pragma once

#include "store/sql.h"
#include "trace/counters/stats.h"

#define COST_COLUMNS "sample_auto, longest_sample_bytes, cost_ppm, exact_cost_ppm"

// The last row that was written for a process. Zero-initialise before use.
struct cost_row {
    int64_t automatic, longest_bytes, cost_ppm, exact_cost_ppm;
};

// Writes a row if the figures differ from `last`, and renews that.
void costs_write(struct sql *sql, int64_t moment, int64_t process, const struct sampling_stats *sampling,
                 struct cost_row *last);
// COST_COLUMNS start at the column `first` of `row`.
void costs_read(struct sampling_stats *sampling, sqlite3_stmt *row, int first);
