// The diagnosis as a table, for the front ends that show it beside other things.
#pragma once

#include "analysis/explain/diagnosis.h"
#include "report/table.h"

// Makes a diagnosis, and fills a table that has no columns yet.
void explain_fill(struct table *table, struct inspection *inspection, const struct diagnosis_terms *terms);
