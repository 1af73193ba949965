// Keeping the table of readable pages, and the records of threads, in step with the calls that change
// mappings.
#pragma once

#include "agent/hooks/call.h"

// Takes out what the call may make unreadable. True if remapping_after() should see its result.
bool remapping_before(struct call *call, enum hook_call kind, const uint64_t *args);
void remapping_after(const struct call *call);
