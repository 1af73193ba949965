// The target for a live process.
#pragma once

#include "inspection/target.h"

// Opens a process and, unless the options forbid it, starts tracing. If only that fails there is still a
// target, with a `refusal`. Use inspection_attach().
struct target *live_target_create(const struct inspection_options *options, pid_t pid, struct error *err);
// The same with no agent, for the reason given.
struct target *live_target_create_untraced(const struct inspection_options *options, pid_t pid,
                                           const struct error *reason, struct error *err);
// For the child of `root` that counts in `child_slot`. It takes `process`, whose `dir` is -1 if the child is
// gone.
struct target *live_target_create_child(struct target *root, uint32_t child_slot, struct process process);
// Takes out the agent while the inspection goes on. The figures stay.
bool live_target_withdraw(struct target *target, struct error *err);
