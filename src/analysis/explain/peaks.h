// What a process held at its worst: when it was killed, or at a peak that is over.
#pragma once

#include "analysis/explain/finding.h"

void peaks_find_oom(const struct observation *observation);
// Call it after growth_find(), since a leak's latest size is no spike.
void peaks_find_spike(const struct observation *observation);
