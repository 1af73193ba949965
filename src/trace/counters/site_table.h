// Our own copy of what never changes in a region: its modules, and each site's kind and stack.
#pragma once

#include "trace/counters/known_site.h"

// The site with this id, taken in from `record` if it is new. NULL if that is unfinished or noise.
struct known_site *site_table_take_site(struct site_table *site_table, uint32_t id,
                                        const struct site *record);
void site_table_deinit(struct site_table *site_table);

// Gives a new site's stack its identity, and the means to be named.
void known_site_finish(struct known_site *site);
// As its stack's, but by the addresses in this process.
uint64_t known_site_identity(const struct known_site *site);
