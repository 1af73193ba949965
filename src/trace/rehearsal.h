// What an attach would run into, found out without changing the process.
#pragma once

#include "symbols/module.h"

// Whether we may stop its threads. This stops none.
bool rehearse_ptrace(const struct process *process, struct error *err);
// Whether its seccomp filter allows our calls. With a filter, this stops one thread for a moment.
bool rehearse_seccomp(const struct process *process, struct error *err);
// Whether its allocator's entries can be patched.
bool rehearse_patches(const struct modules *modules, struct error *err);
