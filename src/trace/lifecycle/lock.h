// One inspector at a time may change a process.
#pragma once

#include "proc/process.h"

// A zero-initialised lock is not held.
struct trace_lock {
    bool held;
    int memory_fd, namespace_fd, sharer_fd;
};

// Keeps other inspectors from changing the process, until we unlock or die.
bool trace_lock(struct trace_lock *lock, const struct process *process, struct error *err);
void trace_unlock(struct trace_lock *lock);
