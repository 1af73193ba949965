// What only several processes together show: a fault that they share, the odd one, and lost sharing.
#pragma once

#include "analysis/explain/finding.h"

// `members` are the first process and its descendants. Findings that several of them have become one.
void relatives_compare(const target_list *members, struct findings *findings);
// How fast their RSS rises together, whatever the verdicts.
double relatives_rise_per_s(const target_list *members);
