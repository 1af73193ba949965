// Which file each of the agent's module records stands for.
#pragma once

#include "trace/counters/known_site.h"

// Takes in the records that the agent has added.
void module_records_update(struct site_table *site_table);
// Makes each frame refer to the first record of its module, so that a reloaded library keeps its sites.
void module_records_unify(struct site_table *site_table, uint64_t *frames, uint32_t count);
