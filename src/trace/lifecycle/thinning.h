// Giving memory back while the agent counts: its live blocks are thinned out to a sample.
#pragma once

#include "trace/trace.h"

// The memory that its table of live blocks takes, apart from the roots.
uint64_t thinning_table_bytes(const struct trace *trace);
// For an agent that has counted exactly, before it samples automatically: rebuilds its table with a filter
// that knows every block, which takes a short stop. Without that its frees stay slower, which is the only
// harm if the table is too large or the stop fails.
void thinning_prepare_auto(struct trace *trace);

// Stops the process, keeps a sample of the blocks that takes about `goal_bytes`, and frees every page of the
// region that is not in use then. With a goal that is no smaller than the table, every block stays.
bool thinning_run(struct trace *trace, uint64_t goal_bytes, struct error *err);
// For an agent that counts no more: frees all of its region but the head, and returns that to the budget.
void thinning_release(struct trace *trace);
