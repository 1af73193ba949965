// Telling threads' stacks from other anonymous memory, without stopping a thread.
#pragma once

#include "memory/space.h"

struct thread_stack {
    struct range range;
    // In the thread's descriptor, near the top; see cpu_is_descriptor_of(). 0 for the main thread's stack.
    uint64_t descriptor;
    bool guarded; // a stack without a guard may be the program's own memory, and be reused once the thread
                  // ends
};

typedef VEC(struct thread_stack) thread_stack_list;

// Appends the main stack and those of pthread_create(), by rising address. A thread may have ended: libc
// keeps such stacks for the next one.
void thread_stacks_find(struct space *space, thread_stack_list *stacks);
