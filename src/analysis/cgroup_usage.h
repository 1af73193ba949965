// The memory limit of a target's cgroup, and what fills it.
#pragma once

#include "inspection/target.h"

// Any figure may be UNKNOWN: all of them without a limit, and all but the first two in a recording.
struct cgroup_usage {
    int64_t limit_bytes;
    int64_t used_bytes; // without `cache_bytes`
    // Of the used bytes. The rest is page cache that is dirty or in use.
    int64_t own_bytes;    // the target's anonymous memory, and the agent
    int64_t others_bytes; // the anonymous memory of other processes
    int64_t shared_bytes; // tmpfs files and shared memory, whoever made them
    int64_t kernel_bytes;
    int64_t cache_bytes; // that the kernel can drop
};

// Where several levels have a limit, it is of the one with the least room left.
struct cgroup_usage cgroup_usage_of(struct target *target);
// A new string, or NULL if what fills the cgroup is unknown.
char *cgroup_usage_describe(const struct cgroup_usage *usage);
