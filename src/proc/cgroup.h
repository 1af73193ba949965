// The memory limits of the cgroups that a process is in, version 1 or 2.
#pragma once

#include "proc/process.h"

struct cgroup_level {
    uint64_t id;
    uint64_t limit_bytes;
    uint64_t used_bytes; // without the page cache that the kernel can drop
    bool kills_all;      // memory.oom.group
};

typedef VEC(struct cgroup_level) cgroup_levels;

// Appends each level, from the process's own cgroup upwards, whose limit is below `machine_bytes`. False if
// its cgroup can be seen neither from here nor from its own root.
bool cgroup_read_levels(const struct process *process, uint64_t machine_bytes, cgroup_levels *levels);
