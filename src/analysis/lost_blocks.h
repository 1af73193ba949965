// The blocks of a target that nothing points to, as of one instant.
#pragma once

#include "heap/lost.h"
#include "inspection/target.h"

struct lost_blocks {
    struct heap_scan scan;
    struct lost lost;
};

// `blocks` is zero-initialised, and `options.mode` stops the process. Call lost_blocks_deinit() even on
// failure.
bool lost_blocks_find(struct lost_blocks *blocks, struct target *target, struct heap_scan_options options,
                      struct notes *notes, struct error *err);
void lost_blocks_deinit(struct lost_blocks *blocks);
// Where the group was allocated; NULL if the agent did not see that.
struct stack *lost_group_stack(const struct target *target, const struct lost_group *group);
