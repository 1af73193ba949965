// Putting the agent into a process that has none, and taking over one that is there.
#pragma once

#include "trace/installed_agent.h"
#include "trace/trace.h"

// Each fills the trace's `image_base`, `region` and the members around them.
bool install_fresh(struct trace *trace, const struct trace_options *options, struct error *err);
// Wakes the agent that a removal had to leave behind, with a new, empty region.
bool install_over_inert(struct trace *trace, const struct trace_options *options, struct error *err);
// For an agent that is counting.
bool install_pick_up(struct trace *trace, const struct installed_agent *installed, struct error *err);
