// The runtimes of a live process, which may load, start and unload them at any time.
#pragma once

#include "inspection/target.h"

// What the agent needs to give script lines of the target's main runtime.
struct script_plan live_runtimes_plan(struct target *target);
// Notes in the snapshot a garbage collector that no plugin follows, if the process has one.
void live_runtimes_find_collector(struct target *target);
// Brings `target->runtimes` up to date, and gives the agent the reader of the main one. Quick unless the
// process's libraries have changed.
void live_runtimes_follow(struct target *target);
// The same between ticks, so that few of a new interpreter's allocations go without their lines. Returns when
// to call it again, by clock_now_ms(); UINT64_MAX if there is no hurry.
uint64_t live_runtimes_poll(struct target *target);
