// The allocator's functions that come through HANDLER_SAVING: those with more than the four arguments that
// the other handlers pass on, and those that free a whole heap.
#pragma once

#include "agent/hooks/call.h"

// True if allocator_calls_after() is to see the result.
bool allocator_calls_before(struct call *call);
void allocator_calls_after(const struct call *call);
