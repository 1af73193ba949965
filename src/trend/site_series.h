// A series for each site, packed: a few bytes a point, and no block of its own for a site that seldom
// changes.
#pragma once

#include "base/map.h"
#include "trend/series.h"

// Zero-initialised, it is empty.
struct site_series {
    struct map pages; // of neighbouring ids
    // The one that was last added to, since sites come in order.
    uint32_t latest_number;
    struct packed_series *latest;
};

// As series_add().
void site_series_add(struct site_series *all, uint32_t id, int64_t sample, int64_t value);
// A copy, exactly as series_add() would have left it. Call series_deinit() on it.
struct series site_series_get(const struct site_series *all, uint32_t id);
void site_series_deinit(struct site_series *all);
