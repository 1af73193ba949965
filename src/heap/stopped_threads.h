// Stopping every thread outside malloc, where the heap makes sense and every block has an owner.
#pragma once

#include "allocators/heap.h"
#include "corefile/core.h"
#include "inject/stop.h"
#include "memory/space.h"
#include "unwind/unwinder.h"

struct thread_state {
    pid_t tid;
    struct registers regs;
    uint64_t stack_pointer, thread_pointer;
    bool allocating; // malloc may be further up its stack, and know a block only by its header
    // Its frames lead back to its start, so nothing below its stack pointer is live. That need not hold in a
    // coroutine or a signal handler, whose stack may be an array in one of the thread's own frames.
    bool on_own_stack;
    word_vector registers; // general and vector
};

typedef VEC(struct thread_state) thread_states;

// Appends the state of each of the program's threads.
void thread_states_read(thread_states *threads, const struct stop *stop, struct unwinder *unwinder);
// The same for a core. Returns a thread that was inside `code`, or 0.
pid_t thread_states_of_core(thread_states *threads, const struct core *core, const struct malloc_code *code,
                            struct unwinder *unwinder);
void thread_states_deinit(thread_states *threads);

// For a tracer job. Call stop_release() even on failure.
bool stop_outside_malloc(struct stop *stop, const struct process *process, const struct malloc_code *code,
                         struct unwinder *unwinder, struct error *err);
