// The kernel that we run on.
#pragma once

#include <stdbool.h>

// Only for behaviour that cannot be tried out. `release` is like "5.16".
bool kernel_is_at_least(const char *release);
