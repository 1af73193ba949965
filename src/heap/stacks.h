// Telling threads' stacks from other anonymous memory, without stopping a thread.
#pragma once

#include "memory/space.h"

struct thread_stack {
    struct range range;
    uint64_t descriptor; // the thread pointer, near the top: TLS and then the stack lie below it
};

// Whether `mapping` starts with a stack that pthread_create() made. Its thread may have ended: libc keeps
// such stacks for the next one.
bool thread_stack_find(struct space *space, const struct mapping *mapping, struct thread_stack *stack);
