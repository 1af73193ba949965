// One inspector at a time may change a process.
#pragma once

#include "proc/process.h"

// Keeps other inspectors from changing the process, until the descriptor is closed. -1 on failure.
int trace_lock(const struct process *process, struct error *err);
