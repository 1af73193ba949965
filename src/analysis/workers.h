// The workers of a family: its running processes but the first.
#pragma once

#include "inspection/target.h"

struct workers {
    size_t count;
    int64_t median_rss_bytes; // the lower one
};

struct workers workers_count(const target_list *members);
bool workers_include(const target_list *members, const struct target *target);
// A new string that says by how much `target` is larger than the usual worker; NULL unless that is much.
char *workers_describe_odd(const target_list *members, const struct target *target);
