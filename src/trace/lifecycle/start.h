// Beginning to trace a process.
#pragma once

#include "trace/trace.h"

// Installs the agent, or picks up one that is counting already. `modules` and `symbolizer` must outlive it.
struct trace *trace_start(struct modules *modules, struct symbolizer *symbolizer,
                          const allocator_list *allocators, const struct trace_options *options,
                          const struct script_plan *scripts, struct error *err);
// For a child of `family_root`'s process that counts in `child_slot`. It names its stacks with the family
// root's modules, so the family root must outlive it. `modules` is the child's own, or NULL if the child is
// gone.
struct trace *trace_adopt(const struct trace *root, uint32_t slot, struct modules *modules,
                          struct error *err);
// It may stop the process for a moment; see thinning_prepare_auto().
void trace_set_sampling(struct trace *trace, struct sampling sampling);
// Leaves the target as it is: the agent goes on counting.
void trace_destroy(struct trace *trace);
