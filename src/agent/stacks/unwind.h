// From a caller to its site: by a remembered stack if one matches, else by unwinding with cached rules.
#pragma once

#include "agent/agent.h"

// For a caller whose first place in the cache, `cached`, is another's. 0 if there is no room for a new site.
uint32_t unwind_displaced(struct thread *thread, struct cached_stack *cached, struct caller caller,
                          uint32_t stamp);

// The same, for a cached stack that fits the caller but for what is in its slots, one of which has `found`.
uint32_t unwind_changed(struct thread *thread, struct cached_stack *cached, struct caller caller,
                        uint32_t stamp, uint64_t found);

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

INLINE bool cached_stack_fits(const struct cached_stack *cached, struct caller caller, uint32_t stamp)
{
    return likely(cached->sp == caller.sp && cached->ip == CALLER_IP(caller) && cached->stamp == stamp &&
                  (!cached->bp || cached->bp == caller.bp));
}

// If it does not, `*found` is what the first slot that differs has now. The slots can be read for as long as
// the stamp holds: it changes when one of their pages goes.
INLINE bool cached_stack_holds(const struct cached_stack *cached, uint64_t sp, uint64_t *found)
{
    uint64_t count = cached->count;
    *found = 0;
    if (unlikely(count > CACHED_STACK_CHECKS))
        return false;
    COMPUTE_ONCE(sp);
    for (uint64_t first = 0; first < count; first += CHECKS_A_STEP) {
#pragma GCC unroll 4
        for (uint64_t i = 0; i < CHECKS_A_STEP; i++) {
            const char *slot = (const char *)sp + cached->offsets[first + i];
            if (unlikely((*found = *(const uint64_t *)slot) != cached->values[first + i]))
                return false;
        }
    }
    return true;
}

INLINE uint64_t cached_stack_index(uint64_t sp, uint64_t address)
{
    return (sp ^ address << 16) * GOLDEN >> (64 - STACK_CACHE_BITS);
}

INLINE uint32_t unwind_site(struct thread *thread, struct caller caller, enum site_kind kind)
{
    struct thread_buffer *buffer = thread->thread_buffer;
    uint32_t stamp = config.settings.stack_cache_generation << 9 | kind << 8 | (uint8_t)REGION->control.depth;
    if (unlikely(!buffer))
        return unwind_unbuffered(thread, caller, stamp);
    struct cached_stack *cached = &buffer->cached_stacks[cached_stack_index(caller.sp, CALLER_IP(caller))];
    COMPUTE_ONCE(cached);
    if (!cached_stack_fits(cached, caller, stamp))
        return unwind_displaced(thread, cached, caller, stamp);
    uint64_t found;
    return likely(cached_stack_holds(cached, caller.sp, &found))
               ? cached->site
               : unwind_changed(thread, cached, caller, stamp, found);
}
