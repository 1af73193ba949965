// A program may lower one of its limits so far that the agent's mappings no longer fit. Its thread then waits
// at the entry of that function, while the inspector removes the agent and starts the call afresh. It also
// goes on when the inspector clears the request, whose address is in `notes.args[0]`.
#pragma once

#include "agent/hooks/call.h"

// For a call that stands for the system call `number`. True if the thread is to wait; `call` then says how.
bool limits_before(struct call *call, uint64_t number, const uint64_t *args);
