// What could not be seen of a process, and why.
#pragma once

#include "analysis/explain/finding.h"

// Call it last: it says nothing of memory that other findings explain.
void gaps_find(const struct observation *observation);
