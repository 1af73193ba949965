// Our own copy of what never changes in a region: its modules, and each site's kind and stack.
#pragma once

#include "trace/counters/known_site.h"

// The site with this id, taken in from `record` if it is new. NULL if that is unfinished or noise.
struct known_site *site_table_take_site(struct site_table *site_table, uint32_t id,
                                        const struct site *record);
void site_table_deinit(struct site_table *site_table);

// Fill in its `depth` frames, at most twice REGION_DEPTH_MAX, then call known_site_fold().
struct known_site *known_site_create(struct site_table *site_table, enum site_kind kind, uint32_t depth);
// Folds recursion, and gives the stack its identity.
void known_site_fold(struct known_site *site);
// Takes NULL too.
void known_site_destroy(struct known_site *site);
