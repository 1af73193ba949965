// What fills a process now, by its latest survey.
#pragma once

#include "analysis/explain/finding.h"

// Adds a finding for each large holder and part of RSS that has none yet, and for what is lost.
void resident_find(const struct observation *observation);
// The finding that a part of RSS would be, whatever its size.
struct finding resident_describe_part(const struct observation *observation, enum part part);
