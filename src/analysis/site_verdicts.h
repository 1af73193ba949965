// The verdicts on a target's sites.
#pragma once

#include "analysis/findings.h"

// Fills the empty list `findings`, in the order of site_verdicts_sort().
void site_verdicts_list(struct target *target, finding_list *findings);
// Growing sites first, then those that may be; fastest first.
void site_verdicts_sort(finding_list *findings);
// What a garbage collector's own mappings, or its own blocks, have gained since the sample `from`.
double site_verdicts_collector_gain(struct target *target, bool mappings, int64_t from);
