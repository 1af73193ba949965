// Stacks, by libunwind: of a stopped thread, or from a sample's copy of the registers and the top of the
// stack.
#pragma once

#include "arch/registers.h"
#include "memory/module.h"

#define BACKTRACE_MAX 256

struct backtrace {
    uint64_t addresses[BACKTRACE_MAX];      // return addresses; an interrupted instruction's address plus 1
    uint64_t stack_pointers[BACKTRACE_MAX]; // the lowest address of each frame
    size_t count;                           // the agent's frames are left out
    bool in_agent, in_signal_handler;
    bool has_cleanups; // an exception or a cancellation would run code in one of its frames
    bool complete;     // it reached the thread's first function
    bool cut;          // it went on beyond the copy, or beyond BACKTRACE_MAX
};

struct stack_sample {
    struct registers regs;
    const char *bytes; // from the stack pointer up
    size_t size;
};

// The unwinder caches each address's unwind rule. A stack ends at code that is in none of `modules`.
struct unwinder *unwinder_create(struct modules *modules);
void unwinder_destroy(struct unwinder *unwinder);
const struct modules *unwinder_modules(const struct unwinder *unwinder);
// Looks at the mappings again, and refreshes the modules. It does nothing once the process is gone.
void unwinder_refresh(struct unwinder *unwinder);
// The function around `address`, by its unwind table; empty if it has none.
struct range unwinder_function(struct unwinder *unwinder, uint64_t address);

// The thread must be stopped.
void unwind_thread(struct unwinder *unwinder, const struct registers *regs, struct backtrace *trace);
void unwind_sample(struct unwinder *unwinder, const struct stack_sample *sample, struct backtrace *trace);
