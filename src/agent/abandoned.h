// A thread can leave a hook without returning: by longjmp from a signal handler or from a pool's function, or
// by ending. Its mark then stays, and would make every later call look like a nested one.
#pragma once

#include "agent/agent.h"

// For a call from `caller` on a marked thread. If the marked call was abandoned, clears what it has left.
bool abandoned_recover(struct thread *thread, struct caller caller);
