#pragma once

#include "memory/module.h"
#include "trace/script_plan.h"

// Fills in all but the code of the reader of Java frames. ERROR_AGAIN if the VM has not been loaded yet.
bool callers_plan(struct modules *modules, struct script_plan *plan, struct error *err);
