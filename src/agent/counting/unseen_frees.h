// Blocks that are freed with no call of their own.
#pragma once

#include "agent/agent.h"

// Counts the free of every block that starts in [start, end).
void count_free_range(struct thread *thread, uint64_t start, uint64_t end);
// For an address that the allocator has just handed out: any block that the table has there was freed unseen.
void count_replace(struct thread *thread, uint64_t key);
