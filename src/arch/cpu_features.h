// What the processor and the kernel offer, or demand, beyond the instruction set.
#pragma once

#include "proc/process.h"

// Whether cpu_thread_register() works.
bool cpu_shows_thread_pointer(void);
// Fails if the process uses a protection that our stubs would violate.
bool cpu_allows_injection(const struct process *process, struct error *err);
