// What a scan of a core cannot know.
#pragma once

#include "allocators/heap.h"
#include "corefile/core.h"

// Whether pointers may have been in memory that the core lacks, or in blocks that the walk missed. `heap` has
// been walked.
bool core_lacks_pointers(const struct core *core, const struct heap *heap);
// What else, of which a core has no record, may hold a block: the end of "held by ...". NULL if nothing can.
const char *core_unseen_holders(const struct core *core);
// A heap that is not found in a core that was cut or emptied need not have an unknown layout: rewords `err`
// for such a core. `core` may be NULL.
void core_explain_unfound(const struct core *core, struct error *err);
// Rewords a heap's contradiction in `err`, with its likely cause. `in_malloc` is a thread, or 0. Returns
// false.
bool core_refuse_torn(const struct core *core, pid_t in_malloc, struct error *err);
