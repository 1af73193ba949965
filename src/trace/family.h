// The agent in processes that were forked from a traced one.
#pragma once

#include "trace/trace.h"

// Removes whatever of ours is in a process that no inspector holds.
bool family_clean(const struct process *process, bool ignore_seccomp, enum removal *removal,
                  struct error *err);
// The same for each of its descendants, as far as that can be done. Gives how many had something.
size_t family_clean_descendants(const struct process *process, bool ignore_seccomp);
