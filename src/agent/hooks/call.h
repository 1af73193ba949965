// A call that has arrived through HANDLER_SAVING.
#pragma once

#include "agent/agent.h"

// The stack as agent_entry.S lays it out, before the call and again after it.
struct call {
    uint64_t bp;
    uint64_t args[6];
    uint64_t result, kept[2];
    // These last from before the call until after it.
    struct notes {
        uint64_t args[6];
        struct thread *thread; // NULL for a call inside another hook
        uint32_t counts, adds_pages;
        union {
            struct {
                uint64_t serial; // mremap: of the mapping that it is to move
                uint64_t was_readable;
            };
            struct {
                uint64_t start, end; // mprotect and brk: what becomes usable
            };
            struct {
                struct held old; // CALL_BLOCK: the block that it is to replace
                uint64_t old_address, padding;
            };
            struct {
                uint32_t word, naps;           // a futex that nobody wakes; 0 to spin
                uint64_t seconds, nanoseconds; // of a nap
            } wait;
        };
    } notes;
    uint64_t original;
    const struct hook *hook;
    uint64_t return_address;
};

_Static_assert(sizeof(struct notes) + 8 == 104 && __builtin_offsetof(struct call, notes.wait) == 144,
               "change the offsets in each agent_entry.S, and in arch/saved_call.h");

INLINE struct caller call_caller(const struct call *call)
{
    return CALLER_AT((uint64_t)(call + 1), call->bp, call->return_address);
}
