// What threads are doing, seen without stopping them.
#pragma once

#include "arch/registers.h"
#include "proc/process.h"

struct blocked_call {
    bool running; // or runnable. Set even when thread_blocked_call() returns false
    struct syscall syscall;
    uint64_t stack_pointer;
    uint64_t address; // to which the system call returns
};

// False if the thread is not blocked in a system call.
bool thread_blocked_call(const struct process *process, pid_t tid, struct blocked_call *call);
// Whether the thread has ended, and so needs no stopping.
bool thread_is_dead(const struct process *process, pid_t tid);
// 0 if the thread has ended.
uint64_t thread_cpu_time_ns(const struct process *process, pid_t tid);
