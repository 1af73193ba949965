// A process that runs on changes pointers after they were read. The head of a queue may be freed before its
// turn comes, which cuts off the whole queue. So where much is left unreached, the heap is read again for
// pointers to that, and walked again for the blocks that they mean, for as long as this reaches much more.
#pragma once

#include "heap/holding/newcomers.h"
#include "heap/holding/variables.h"

// After newcomers_add(). The graph must be finished, and is so again afterwards. A failure that sets no error
// means that it was cancelled.
bool moved_pointers_add(struct newcomers *newcomers, const struct heap_scan *first,
                        const struct fields *fields, const origin_list *origins, struct error *err);
