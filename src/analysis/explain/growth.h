// What is growing, and in which holder.
#pragma once

#include "analysis/explain/finding.h"

// Adds the findings of the kind `growing`, and says what rises but cannot be judged.
void growth_find(const struct observation *observation);
// Whether another survey could name, confirm or rule out a leak.
bool growth_needs_survey(const struct observation *observation);
// Whether a growing holder has outgrown the latest survey.
bool growth_has_outdated_survey(const struct observation *observation);
