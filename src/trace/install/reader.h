// Giving a running agent a script reader, for an interpreter that came after it.
#pragma once

#include "trace/trace.h"

// The start of the module whose scripts the agent reads; 0 if it has no reader, as after that was unloaded.
uint64_t reader_interpreter(const struct trace *trace);
// Puts the plan's reader in place of any other, and hooks its tables. It stops the threads for a moment.
bool reader_install(struct trace *trace, struct script_plan *plan, struct error *err);
