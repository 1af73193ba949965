// The system calls that threads are blocked in, seen without stopping them.
#pragma once

#include "proc/process.h"

struct blocked_call {
    long number;
    uint64_t args[6];
};

// False if the thread is not blocked in a system call.
bool thread_blocked_call(const struct process *process, pid_t tid, struct blocked_call *call);

// A stop cuts short a blocking write, or a MSG_WAITALL read, that is half done. Call this first, outside
// the tracer job: it waits a little for those to end, and warns if one does not.
void stop_await_transfers(const struct process *process);
