// Our own copy of what never changes in a region: its modules, and each site's kind and stack.
#pragma once

#include "trace/known_site.h"

// Takes in the modules that the agent has added.
void catalog_update_modules(struct catalog *catalog);
// The site with this id, taken in from `record` if it is new. NULL if that is unfinished or noise.
struct known_site *catalog_take_site(struct catalog *catalog, uint32_t id, const struct site *record);
void catalog_deinit(struct catalog *catalog);
