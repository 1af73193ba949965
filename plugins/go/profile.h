// The runtime's sampled heap profile, read from outside: a list of buckets, one for each stack and size.
#pragma once

#include "go/program.h"
#include "runtime/groups.h"
#include "runtime/managed_sites.h"

struct go_profile {
    struct managed_sites sites;
    VEC(struct bucket) buckets;
    uint64_t newest; // the head of the list at the last reading
    int64_t rate;    // bytes between samples
};

void go_profile_deinit(struct go_profile *profile);
void go_profile_read(struct go_profile *profile, const struct go_program *program, struct space *space);
// From here on, what had been sampled by the last reading is left out.
void go_profile_start_over(struct go_profile *profile);
// Appends the figures that the runtime would give: those of the latest collection that it has published.
void go_profile_add_sites(struct go_profile *profile, unsigned depth, site_stats_list *list);
// Appends a GROUP_OBJECTS for each stack.
void go_profile_add_groups(const struct go_profile *profile, origin_group_list *groups);
