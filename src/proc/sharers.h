// Other processes that use the same memory as one, because they were cloned with CLONE_VM and no
// CLONE_THREAD.
#pragma once

#include "proc/process.h"

struct sharer_search {
    pid_list found;
    pid_t last_pid; // the newest on the machine at the last search; 0 before the first
};

// Adds the sharers that are new since the last call. Where the kernel cannot compare two processes, it fails
// if a parent or a child looks like one.
bool sharers_find(struct sharer_search *search, const struct process *process, struct error *err);
// Whether the two still use the same memory.
bool sharers_match(pid_t first, pid_t second);
