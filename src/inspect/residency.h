// A target's size, without what we have put into it.
#pragma once

#include "inspect/target.h"

struct residency {
    int64_t rss_bytes, vsz_bytes;
    int64_t agent_rss_bytes; // ours, which the kernel counts in the target's RSS
};

bool residency_read(struct target *target, struct residency *residency);
