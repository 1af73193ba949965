// Stopping threads so that they do not notice. All but stop_await_transfers() is for tracer jobs.
#pragma once

#include "proc/process.h"

#include <sys/user.h>

struct stopped_thread {
    pid_t tid;
    struct user_regs_struct regs;
};

struct stop {
    const struct process *process;
    VEC(struct stopped_thread) threads;
    uint64_t began_ns;
};

// A stop cuts short a blocking write, or a MSG_WAITALL read, that is half done. Call this first, outside
// the job: it waits a little for those to end, and warns if one does not.
void stop_await_transfers(const struct process *process);

// Each fails within a second. Release the stop whatever they return.
bool stop_all(struct stop *stop, const struct process *process, struct error *err);
bool stop_one(struct stop *stop, const struct process *process, pid_t tid, struct error *err);
// Lets the threads go. Gives the nanoseconds since the first was stopped; 0 the second time.
uint64_t stop_release(struct stop *stop);
void stop_cleanup(struct stop *stop);
#define scoped_stop SCOPED(stop_cleanup)

// Whether two threads have one thread pointer, as after a raw clone.
bool stop_shares_thread_pointers(const struct stop *stop);

// Writes `thread->regs` back.
bool stop_set_registers(const struct stopped_thread *thread);

// What a thread is doing, without stopping it. False if it is not blocked in a system call.
struct blocked_call {
    long number;
    uint64_t args[6];
};
bool thread_blocked_call(const struct process *process, pid_t tid, struct blocked_call *call);
