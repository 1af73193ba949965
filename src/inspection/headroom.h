// The memory budget of the agents of an inspection.
#pragma once

#include "inspection/inspection.h"

// Fails if the agents that are in the process's cgroup already leave too little of their budget for one more.
bool headroom_admits(const struct inspection *inspection, const struct process *process, struct error *err);
