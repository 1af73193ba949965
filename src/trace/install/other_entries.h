// The functions that the agent patches beside the allocators'.
#pragma once

#include "allocators/entries.h"
#include "trace/script_plan.h"

// The functions of a runtime's own allocator.
void table_entries(const struct script_plan *plan, const struct modules *modules, entry_list *entries);
// One module's calls that change mappings or install a seccomp filter.
void mapping_entries(struct module *module, entry_list *entries);
// Those of every module, and the loader's notice to debuggers.
void system_entries(const struct modules *modules, entry_list *entries);
