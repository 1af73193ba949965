// What HANDLER_SAVING (agent_entry.S) does around a call: it serves the loader's notice, mappings, seccomp
// and pools.
#pragma once

#include "agent/hooks/call.h"

// True to have saving_after() called with the result.
bool saving_before(struct call *call);
void saving_after(struct call *call);
