// The agent in processes that were forked from a traced one.
#pragma once

#include "trace/install/remove.h"
#include "trace/trace.h"

// Removes any agent from a process that no inspector holds.
bool family_clean(const struct process *process, bool ignore_seccomp, enum removal *removal,
                  struct error *err);
// An identity tells one agent, with the copies that forks have made of it, from any other. These add to a set
// that of the agent which is in a process now, and that of a trace.
void family_read_identity(const struct process *process, struct map *identities);
void family_add_identity(const struct trace *trace, struct map *identities);
// Cleans each descendant that has an idle copy of an agent, or one of the `identities`, as far as that can be
// done. One that was attached by itself keeps its own. Gives how many were cleaned.
size_t family_clean_descendants(const struct process *process, const struct map *identities,
                                bool ignore_seccomp);

// The table of a trace that founded a family; false for any other trace.
bool family_read(const struct trace *trace, struct family *family);
// Whether the child in `child_slot` has begun to count.
bool family_slot_is_taken(const struct trace *trace, uint32_t slot);
// Opens the process that counts in `child_slot` and calls itself `inner_pid`. If it has ended or run another
// program, `dir` is -1 and `pid` is `inner_pid`.
struct process family_find(const struct trace *trace, uint32_t slot, pid_t inner_pid);
// Empties the slot of a child that is gone, for another to take.
void family_free_slot(const struct trace *trace, uint32_t slot);
