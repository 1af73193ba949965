// A thread can leave a hook without returning: by longjmp from a signal handler or from a pool's function, or
// by ending. Its mark then stays, and would make every later call look like a nested one.
#pragma once

#include "agent/agent.h"

// A call from the same instruction, as far below the mark, is taken to come by the same way.
INLINE uint64_t abandoned_call_key(const struct thread *thread, struct caller caller)
{
    return CALLER_IP(caller) ^ (thread->busy - caller.sp) * GOLDEN;
}

// Whether a call on a marked thread is known to be nested, with no need to unwind. Most are tail calls, which
// return straight to us.
INLINE bool abandoned_is_ruled_out(const struct thread *thread, struct caller caller)
{
    uint64_t key = abandoned_call_key(thread, caller);
    return agent_holds_code(CALLER_IP(caller)) || key == thread->nested_calls[0] ||
           key == thread->nested_calls[1];
}

// For a call from `caller` on a marked thread. If the marked call was abandoned, clears what it has left.
bool abandoned_recover(struct thread *thread, struct caller caller);
