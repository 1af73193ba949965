// The rows of `sites`, for reports that show sites too.
#pragma once

#include "report/table.h"

#define SITE_COLUMNS 17
extern const struct column site_columns[SITE_COLUMNS];

// "malloc", or "mmap".
static inline const char *site_kind_name(const struct site_stats *site)
{
    return site->mapping ? "mmap" : "malloc";
}

// For a table that starts with `site_columns`.
void sites_add_row(struct table *table, const struct site_stats *site);
// Adds a note if the `peak_bytes` of `site` may be more than 5% too low.
void sites_note_peak(struct table *table, const struct site_stats *site);
