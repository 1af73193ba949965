// The cores that we may use, and whether anyone else wants them.
#pragma once

#include <stdbool.h>

// Those in our affinity mask, or fewer if our cgroup's quota pays for fewer.
unsigned own_cores(void);
// Whether that many cores are enough for every thread on the machine that wants one now, ours included.
bool own_cores_suffice(unsigned cores);
