// For an allocator that frees many blocks with one call.
#pragma once

#include "agent/agent.h"

// Counts the free of every block that starts in [start, end).
void count_free_range(struct thread *thread, uint64_t start, uint64_t end);
