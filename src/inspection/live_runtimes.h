// The runtimes of a live process, which may load, start and unload them at any time.
#pragma once

#include "inspection/target.h"

// What the agent needs to give script lines of the target's main runtime.
struct script_plan live_runtimes_plan(struct target *target);
// Brings `target->runtimes` up to date, and gives the agent the reader of the main one. Quick unless the
// process's libraries have changed.
void live_runtimes_follow(struct target *target);
