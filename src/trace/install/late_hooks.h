// Hooking an allocator that was loaded after the agent was installed.
#pragma once

#include "trace/trace.h"

// Hooks those of `allocators` that have no hooks yet. `modules` are the process's own, and up to date. Where
// calls have been missed or will be, the trace's figures are marked.
void late_hooks_add(struct trace *trace, const struct modules *modules, const allocator_list *allocators);
// Hooks `entries`, such as those of an interpreter's allocator tables.
bool late_hooks_add_entries(struct trace *trace, const struct modules *modules, const entry_list *entries,
                            struct error *err);
