// How much more a process may use.
#pragma once

#include "proc/process.h"

struct memory_limit {
    uint64_t limit_bytes, headroom_bytes;
    bool cgroup; // else the machine's memory is the nearer limit
};

// The nearest of its cgroups' limits (version 1 or 2) and the machine's available memory.
struct memory_limit limits_memory(const struct process *process);

// The soft limit on a line of /proc/PID/limits, such as "Max address space"; UINT64_MAX if there is none.
uint64_t limits_soft(const struct process *process, const char *name);

// Lets this process open `count` files, or as many as it may have.
void limits_allow_files(uint64_t count);
