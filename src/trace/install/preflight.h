// What an attach would run into, found out without changing the process.
#pragma once

#include "allocators/allocator.h"
#include "memory/module.h"

// Whether we may stop its threads. This stops none.
bool preflight_ptrace(const struct process *process, struct error *err);
// Whether its seccomp filter allows our calls. With a filter, this stops one thread for a moment.
bool preflight_seccomp(const struct process *process, struct error *err);
// Whether its allocator's entries can be patched.
bool preflight_patches(const struct modules *modules, const allocator_list *allocators, struct error *err);
