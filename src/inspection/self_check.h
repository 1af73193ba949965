// Holds the agent's counts against what the kernel and the allocator say, so that a way of allocating or
// freeing which we do not know cannot pass in silence. It sets `stats.doubt`.
#pragma once

#include "inspection/target.h"

// After a sample, with the sizes as they were just before the counters were read.
void self_check_sample(struct target *target);
// When the allocators have said that `used_bytes` are in use in all their heaps. It samples the target again.
// True if the sites hold too much.
bool self_check_heap(struct target *target, uint64_t used_bytes);
