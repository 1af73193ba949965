// What malloc and the threads use each mapping for.
#pragma once

#include "inspection/target.h"

struct mapping_uses;

// It is kept with the target, and found anew when `maps` have changed. It stops nothing and walks no heap. If
// the target's memory cannot be read, no mapping has a use.
const struct mapping_uses *mapping_uses_of(struct target *target, const struct maps *maps);
// A new string, such as "arena" or "large block, other"; NULL if none of the mapping has a known use.
char *mapping_uses_describe(const struct mapping_uses *uses, const struct mapping *mapping);
