// Taking the agent out: switch it off, restore the entries, and unmap it once no thread is inside it.
#pragma once

#include "inject/remote.h"

enum removal {
    REMOVAL_NOTHING, // there was nothing of ours
    REMOVAL_DONE,
    REMOVAL_INERT, // the code is restored, but the agent stays mapped, and idle; the error says why
};

// Takes out whatever of ours is in the process, in whatever state.
bool trace_remove(const struct remote_access *access, enum removal *removal, struct error *err);
