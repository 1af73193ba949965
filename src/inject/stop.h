// Stopping threads so that they do not notice. For tracer jobs.
#pragma once

#include "inject/blocked.h"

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

// Each fails within a second. Call stop_await_transfers() first, and release the stop whatever they return.
bool stop_all(struct stop *stop, const struct process *process, struct error *err);
bool stop_one(struct stop *stop, const struct process *process, pid_t tid, struct error *err);
// Lets the threads go. Gives the nanoseconds since the first was stopped; 0 the second time.
uint64_t stop_release(struct stop *stop);
#define scoped_stop SCOPED(stop_release)

// Whether two threads have one thread pointer, as after a raw clone.
bool stop_shares_thread_pointers(const struct stop *stop);

// Writes `thread->regs` back.
bool stop_set_registers(const struct stopped_thread *thread);

// Whether it has ended, and so needs no stopping.
bool thread_is_dead(const struct process *process, pid_t tid);
