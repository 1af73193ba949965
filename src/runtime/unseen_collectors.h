// Runtimes that have a garbage collector and no plugin. Verdicts must know that their figures include
// garbage.
#pragma once

#include "memory/module.h"
#include "runtime/collector.h"

// Sets `*state` if the process runs Go, Node.js, .NET or PHP. It only reads.
void unseen_collector_detect(struct modules *modules, struct collector_state *state);
// Brings `*state` up to date if it is of such a runtime.
void unseen_collector_read(const struct process *process, struct collector_state *state);
