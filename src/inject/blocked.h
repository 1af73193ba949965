// What threads are doing, seen without stopping them.
#pragma once

#include "proc/process.h"

struct blocked_call {
    long number;
    uint64_t args[6];
    uint64_t address; // to which it returns
};

// False if the thread is not blocked in a system call.
bool thread_blocked_call(const struct process *process, pid_t tid, struct blocked_call *call);
// Whether it has ended, and so needs no stopping.
bool thread_is_dead(const struct process *process, pid_t tid);
