// Taking the agent out: switch it off, restore the entries, and unmap it once no thread is inside it.
#pragma once

#include "inject/remote.h"

enum removal {
    REMOVAL_NOTHING, // no agent was installed
    REMOVAL_DONE,
    REMOVAL_INERT, // the code is restored, but the agent stays mapped, and idle; the error says why
};

// Removes the agent and its hooks from the process, however far their install got.
bool trace_remove(const struct remote_access *access, enum removal *removal, struct error *err);
