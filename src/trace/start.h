// Beginning to trace a process.
#pragma once

#include "trace/trace.h"

// Installs the agent, or picks up one that is counting already. `modules` and `namer` must outlive it.
struct trace *trace_start(struct modules *modules, struct namer *namer, const struct trace_options *options,
                          const struct script_plan *scripts, struct error *err);
// For a child of `elder`'s process that counts in `seat`. It names its stacks with the elder's modules, so
// the elder must outlive it. `modules` is the child's own, or NULL if the child is gone.
struct trace *trace_adopt(const struct trace *elder, uint32_t seat, const struct modules *modules,
                          struct error *err);
// Leaves the target as it is: the agent goes on counting.
void trace_destroy(struct trace *trace);
