// Per-thread state without TLS: records are found by thread pointer.
#pragma once

#include "agent/abandoned.h"
#include "agent/os.h"

INLINE uint32_t thread_slot(uint64_t pointer)
{
    return pointer * GOLDEN >> (64 - THREAD_SLOT_BITS);
}

// The calling thread's record, made now if need be. NULL if we are not counting or have no room.
struct thread *thread_find(void);
// Frees the records of the threads whose stacks lie in memory that is about to be unmapped.
void threads_release(uint64_t start, uint64_t end);

// Call before unmapping memory. Waits for threads that have found a page readable and may be about to read
// it.
void threads_await_readers(void);

// Gives the calling thread's record if we are counting and the first probe finds it.
INLINE bool thread_in_usual_place(struct thread **thread)
{
    if (unlikely(state.counting != COUNTING_WITH_TLS))
        return false;
    uint64_t pointer = cpu_thread_pointer();
    if (unlikely(!pointer))
        return false;
    *thread = &state.threads[1]; // only with one thread: others would contend for this cache line
    if (likely(state.thread_count == 1 && (*thread)->pointer == pointer))
        return true;
    const struct thread_slot *slot = &state.thread_slots[thread_slot(pointer)];
    if (unlikely(slot->pointer != pointer))
        return false;
    *thread = slot->thread;
    return true;
}

// The same, for a thread that is inside no hook.
INLINE bool thread_is_at_hand(struct thread **thread)
{
    return thread_in_usual_place(thread) && likely(!(*thread)->busy);
}

// The same as thread_find(), but quicker.
INLINE struct thread *thread_current(void)
{
    struct thread *thread;
    return thread_in_usual_place(&thread) ? thread : thread_find();
}

// Allocator functions call each other: the outermost call counts, and marks the thread while it runs.
// The mark also tells the inspector that the agent cannot be unmapped yet.
INLINE void thread_enter(struct thread *thread, uint64_t sp)
{
    thread->busy = sp;
    BARRIER();
}

// Whether a call comes from inside another hook.
INLINE bool thread_is_nested(struct thread *thread, struct caller caller)
{
    return unlikely(thread->busy) &&
           (abandoned_is_ruled_out(thread, caller) || !abandoned_recover(thread, caller));
}

INLINE void thread_leave(struct thread *thread)
{
    BARRIER();
    thread->busy = 0;
}
