// From a caller to its site: by a remembered stack if one matches, else by unwinding with cached rules.
#pragma once

#include "agent/agent.h"

// Unwinds, and fills `memo` for next time. 0 if there is no room for a new site.
uint32_t unwind_afresh(struct lane *lane, struct memo *memo, struct caller caller, uint32_t stamp);

// The same, for a memo that fits the caller but for what is in its slots.
uint32_t unwind_changed(struct thread *thread, struct memo *memo, struct caller caller, uint32_t stamp);

uint32_t unwind_without_lane(struct caller caller, uint32_t stamp);

// All that a site depends on, apart from the stack.
#define STAMP_DEPTH(stamp) ((stamp)&0xff)
#define STAMP_KIND(stamp) ((stamp) >> 8 & 1)

// The slots can be read for as long as the stamp holds: it changes when one of their pages goes.
INLINE bool memo_holds(const struct memo *memo, uint64_t sp)
{
    uint32_t count = memo->count;
    if (unlikely(count > MEMO_CHECKS))
        return false;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < count; i++)
        if (*(const volatile uint64_t *)(sp + memo->offsets[i]) != memo->values[i])
            return false;
    return true;
}

INLINE uint32_t unwind_site(struct thread *thread, struct caller caller, enum site_kind kind)
{
    struct lane *lane = thread->lane;
    uint64_t ip = *(const uint64_t *)(caller.sp - 8);
    uint32_t stamp = config.settings.memo_generation << 9 | kind << 8 | (uint8_t)REGION->control.depth;
    if (unlikely(!lane))
        return unwind_without_lane(caller, stamp);
    struct memo *memo = &lane->memos[(caller.sp ^ ip << 16) * GOLDEN >> (64 - LANE_MEMO_BITS)];
    if (likely(memo->sp == caller.sp && memo->ip == ip && memo->stamp == stamp &&
               (!memo->bp || memo->bp == caller.bp)))
        return likely(memo_holds(memo, caller.sp)) ? memo->site : unwind_changed(thread, memo, caller, stamp);
    return unwind_afresh(lane, memo, caller, stamp);
}
