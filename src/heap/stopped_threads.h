// Stopping every thread outside malloc, where the heap makes sense and every block has an owner.
#pragma once

#include "inject/stop.h"
#include "memory/space.h"

struct thread_state {
    pid_t tid;
    uint64_t stack_pointer, thread_pointer;
    bool allocating;       // malloc may be further up its stack, and know a block only by its header
    word_vector registers; // general and vector
};

typedef VEC(struct thread_state) thread_states;

void thread_states_deinit(thread_states *threads);

// For a tracer job. Call stop_release() even on failure.
bool stop_outside_malloc(struct stop *stop, const struct process *process, struct range malloc_code,
                         thread_states *threads, struct error *err);
