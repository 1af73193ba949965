// What several processes cost together, and what each shares with each.
#pragma once

#include "pages/frame_set.h"

struct member {
    pid_t pid, parent;
    char *command;              // untrusted
    struct mapping_usage usage; // without our agent's
    uint64_t agent_bytes, page_table_bytes;
    struct frame_set frames; // empty unless the group is exact
};

struct group {
    bool exact; // frame numbers were available
    VEC(struct member) members;
    struct frame_set frames; // of all of them
    VEC(char *) missing;     // why a descendant that still runs is no member
};

// Start with a zero-initialised `group`. A process that is a member already is not added again.
bool group_add(struct group *group, pid_t pid, struct error *err);
// Adds the process and all its descendants. Only the process itself can make it fail.
bool group_add_tree(struct group *group, pid_t pid, struct error *err);
void group_deinit(struct group *group);

const struct member *group_find(const struct group *group, pid_t pid);
// Each page once; where the group is not exact, the sum of the members' PSS.
uint64_t group_total_bytes(const struct group *group);
// What one more worker would add: the median of the workers' private pages and page tables. The workers
// are the members with no child in the group. False if there is only one member.
bool group_worker_bytes(const struct group *group, uint64_t *bytes);
