// The stack of a stopped thread, by libunwind. For tracer jobs.
#pragma once

#include "inject/thread.h"
#include "memory/module.h"

#define BACKTRACE_MAX 256

struct backtrace {
    uint64_t addresses[BACKTRACE_MAX]; // return addresses; an interrupted instruction's address plus 1
    size_t count;
    bool in_signal_handler;
    bool has_cleanups; // an exception or a cancellation would run code in one of its frames
    bool complete;     // it reached the thread's first function
};

// Holds what libunwind has learnt of the process's code. A stack ends at code that is in none of `modules`.
struct backtracer;
struct backtracer *backtracer_create(const struct modules *modules);
void backtracer_destroy(struct backtracer *backtracer);

void backtrace_take(struct backtracer *backtracer, const struct stopped_thread *thread,
                    struct backtrace *trace);
