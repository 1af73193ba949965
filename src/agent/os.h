// All that the agent asks of the kernel. It counts blocks with no system call, and makes those of `enum
// permit` only while no seccomp filter is known to forbid them.
#pragma once

#include "agent/agent.h"

// 0 for a thread that has none, where the kernel lets us ask without touching it.
INLINE uint64_t os_thread_pointer(void)
{
    return likely(config.settings.shows_thread_pointer) ? cpu_thread_register() : cpu_thread_pointer();
}

uint32_t os_ticks(void);

// It changes whenever the clock does.
INLINE uint64_t os_clock_words(const struct thread *thread)
{
    const volatile uint64_t *words = (const uint64_t *)config.settings.clock_words;
    return likely(words) ? words[0] << 32 ^ words[1] : thread->clock_seen + 1;
}

// Whether `thread->now` is still the time.
INLINE bool os_ticks_hold(const struct thread *thread)
{
    return os_clock_words(thread) == thread->clock_seen;
}

// os_ticks(), without a call until the clock has moved.
INLINE uint32_t os_ticks_for(struct thread *thread)
{
    if (unlikely(!os_ticks_hold(thread))) {
        thread->clock_seen = os_clock_words(thread);
        thread->now = os_ticks();
    }
    return thread->now;
}

// False if a seccomp filter may forbid it.
bool os_nap(uint32_t ms);

// The size of a System V segment; 0 if the kernel refuses, or a seccomp filter may forbid asking.
uint64_t os_segment_bytes(uint32_t id);

// For a word that another thread has set to 1. False if we gave up.
bool os_await_zero(uint32_t *word);

// One lock for the mappings and the pools' rings. Its holder makes no call that can block, and a waiter
// gives up in the end, counting a drop: we must never hang the target.
bool os_lock(void);
void os_unlock(void);

// The compiler may call these by itself.
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
