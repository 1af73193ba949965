// The figures of all an inspection's processes, added up stack by stack.
#pragma once

#include "inspection/inspection.h"

// A target that is not live and has pid 0. It belongs to the inspection, and the next call renews it.
// It covers the ended processes that are no longer listed too. Unless `stale`, it samples the others first.
struct target *sum_targets(struct inspection *inspection, bool stale);

// Keeps a target's figures in the sum, before the target is dropped.
void sum_retire(struct target *target);
// After a reset of the running processes: forgets what those that have ended had counted.
void sum_reset(struct inspection *inspection);
