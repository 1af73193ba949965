#pragma once

#include "report/table.h"
#include "trace/counters/stats.h"

// Marks a table that shows the agent's figures as estimated or incomplete, with a note for each reason.
void caveats_add(struct table *table, const struct stats *stats);
