// Putting the agent into a process that has none, and taking over one that is there.
#pragma once

#include "inject/remote_memory.h"
#include "trace/presence.h"
#include "trace/trace.h"

// Each fills the trace's `span`, `region` and the members around them.
bool install_fresh(struct trace *trace, const struct trace_options *options, struct error *err);
// Wakes the agent that a removal had to leave behind, with a new, empty region.
bool install_over_inert(struct trace *trace, const struct trace_options *options, struct error *err);
// For an agent that is counting.
bool install_pick_up(struct trace *trace, const struct presence *presence, struct error *err);

// Maps a region from `file` at `*address`, or anywhere if that is 0, and keeps it from children and core
// dumps. With `family_address`, it also maps the family's table, and children inherit both.
bool install_map_region(struct remote *remote, const struct remote_file *file,
                        const struct region_layout *layout, uint64_t *address, uint64_t *family_address,
                        struct error *err);
// The calls of an install, a removal and the agent itself.
void install_plan(struct syscall_plan *plan, bool follow_forks);
