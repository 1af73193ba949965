// From a caller to its site: by a remembered stack if one matches, else by unwinding with cached rules.
#pragma once

#include "agent/agent.h"

// Unwinds, and fills `cached_stack` for next time. 0 if there is no room for a new site.
uint32_t unwind_afresh(struct thread *thread, struct cached_stack *cached, struct caller caller,
                       uint32_t stamp);

// The same, for a cached stack that fits the caller but for what is in its slots.
uint32_t unwind_changed(struct thread *thread, struct cached_stack *cached, struct caller caller,
                        uint32_t stamp);

uint32_t unwind_unbuffered(struct thread *thread, struct caller caller, uint32_t stamp);

enum stack_finding {
    FOUND_AGENT,   // a frame of the agent's
    FOUND_ADDRESS, // before any of those, a frame that holds the word below `address`
    FOUND_NEITHER,
};

// Unwinds from `caller`, through signal handlers too, until it finds either.
enum stack_finding unwind_search(struct caller caller, uint64_t address);

// All that a site depends on, apart from the stack.
#define STAMP_DEPTH(stamp) ((stamp)&0xff)
#define STAMP_KIND(stamp) ((stamp) >> 8 & 1)

// The slots can be read for as long as the stamp holds: it changes when one of their pages goes.
INLINE bool cached_stack_holds(const struct cached_stack *cached, uint64_t sp)
{
    uint32_t count = cached->count;
    if (unlikely(count > CACHED_STACK_CHECKS))
        return false;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < count; i++)
        if (*(const volatile uint64_t *)(sp + cached->offsets[i]) != cached->values[i])
            return false;
    return true;
}

INLINE uint32_t unwind_site(struct thread *thread, struct caller caller, enum site_kind kind)
{
    struct thread_buffer *buffer = thread->thread_buffer;
    uint64_t ip = *(const uint64_t *)(caller.sp - 8);
    uint32_t stamp = config.settings.stack_cache_generation << 9 | kind << 8 | (uint8_t)REGION->control.depth;
    if (unlikely(!buffer))
        return unwind_unbuffered(thread, caller, stamp);
    struct cached_stack *cached =
        &buffer->cached_stacks[(caller.sp ^ ip << 16) * GOLDEN >> (64 - STACK_CACHE_BITS)];
    if (likely(cached->sp == caller.sp && cached->ip == ip && cached->stamp == stamp &&
               (!cached->bp || cached->bp == caller.bp)))
        return likely(cached_stack_holds(cached, caller.sp)) ? cached->site
                                                             : unwind_changed(thread, cached, caller, stamp);
    return unwind_afresh(thread, cached, caller, stamp);
}
