#pragma once

#include "inspection/target.h"

// The most blocks that one `leaks` has found lost in the target.
uint64_t leaks_found(struct target *target);
