// What a walk for the graph may take of the JVM's time and memory.
#pragma once

#include "jvm/graph/source.h"
#include "jvm/routes.h"

// Fails if the forecast passes --max-pause, or the VM has no memory for the walk; with `exact`, for a walk
// that tags every object. Otherwise it announces a long stop.
bool budget_choose(struct jvm *jvm, bool exact, struct graph_budget *budget, struct error *err);
