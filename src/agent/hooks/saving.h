// What HANDLER_SAVING (agent_entry.S) does around a call: it serves the loader's notice, mappings, seccomp,
// limits and pools.
#pragma once

#include "agent/hooks/call.h"

enum saving_next {
    SAVING_GO_ON,
    SAVING_SEE_RESULT, // saving_after() is to be called
    SAVING_WAIT,       // and then go on: see agent/hooks/limits.h
};

enum saving_next saving_before(struct call *call);
void saving_after(struct call *call);
