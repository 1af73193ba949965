// How large the agent's region may be, and where its arrays lie.
#pragma once

#include "agent/region.h"
#include "proc/process.h"

#define MEMORY_LIMIT_MIN (4 * MIB)
#define MEMORY_LIMIT_MAX (256 * GIB)

// A quarter of the memory that the target has left, an eighth of its address space, and at most 1 GiB.
uint64_t layout_default_limit(const struct process *process);
// For a limit in the range above. The address space is larger than the limit: only what is used exists.
struct region_layout layout_for(uint64_t memory_limit);
// The limit that a layout was made for; 0 if it is not one of ours.
uint64_t layout_limit(const struct region_layout *layout);
