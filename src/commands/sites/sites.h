// The rows of `sites`, for reports that show sites too.
#pragma once

#include "report/table.h"

#define SITE_COLUMNS 17
extern const struct column site_columns[SITE_COLUMNS];

// For a table that starts with `site_columns`.
void sites_add_row(struct table *table, const struct site_stats *site);
// Marks the table as estimated if `site` is managed, and says what its figures mean.
void sites_note_managed(struct table *table, const struct site_stats *site);
// Adds a note if the `peak_bytes` of `site` may be more than 5% too low.
void sites_note_peak(struct table *table, const struct site_stats *site);
