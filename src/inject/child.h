// A child that a borrowed thread has made with CLONE_PTRACE. For tracer jobs.
#pragma once

#include "proc/process.h"

#include <stdint.h>

#define CHILD_TIMEOUT_MS 30000     // copying or freeing the page tables of a very large process
#define CHILD_ABANDONED_STATUS 109 // its exit status if we die; the next inspector recognises it

// Opens the child that a borrowed thread has just made, whose pid in the target's namespace is `inner_pid`.
bool child_open(const struct process *parent, uint64_t inner_pid, struct process *child, struct error *err);
// Waits until it stops. False if it has ended.
bool child_await_stop(const struct process *child);
// Kills it, and leaves it for its parent to reap.
void child_end(const struct process *child);
