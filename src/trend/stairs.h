// A leak into a buffer that grows by doubling: its size is flat nearly all the time, and ever longer.
#pragma once

#include "trend/evidence.h"

#include <stdbool.h>

// Sets `*judgement` and returns true if the figure rises in steps, and the next step is not overdue.
bool stairs_judge(const struct evidence *evidence, struct judgement *judgement);
