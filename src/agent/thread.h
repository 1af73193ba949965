// Per-thread state without TLS: records are found by thread pointer.
#pragma once

#include "agent/os.h"

INLINE uint32_t thread_slot(uint64_t pointer)
{
    return pointer * GOLDEN >> (64 - THREAD_SLOT_BITS);
}

// The calling thread's record if we are counting and it is in its usual place; else NULL.
INLINE struct thread *thread_quick(void)
{
    uint64_t pointer = os_thread_pointer();
    struct thread *thread = &state.threads[state.thread_slots[thread_slot(pointer)]];
    return likely(thread->pointer == pointer && pointer && state.counting) ? thread : NULL;
}

// Looks further, and makes a record. NULL if we are not counting or have no room.
struct thread *thread_find(void);

INLINE struct thread *thread_current(void)
{
    struct thread *thread = thread_quick();
    return likely(thread) ? thread : thread_find();
}

// Allocator functions call each other: the outermost call counts, and marks the thread while it runs.
// The mark also tells the inspector that the agent cannot be unmapped yet.
INLINE void thread_enter(struct thread *thread, uint64_t sp)
{
    thread->busy = sp;
    BARRIER();
}

INLINE void thread_leave(struct thread *thread)
{
    BARRIER();
    thread->busy = 0;
}
