// The verdicts on a target's sites.
#pragma once

#include "analysis/assessments.h"

// Fills the empty list `assessments`, in the order of site_verdicts_sort().
void site_verdicts_list(struct target *target, bool with_managed, assessment_list *assessments);
// Growing sites first, then those that may be; fastest first.
void site_verdicts_sort(assessment_list *assessments);
// What a garbage collector's own mappings, or its own blocks, have gained since the sample `from`.
double site_verdicts_collector_gain(struct target *target, bool mappings, int64_t from);
