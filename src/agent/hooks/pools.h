// The functions of a pool that the user has named with --hook. Its blocks count, and what it takes from
// malloc while it hands one out does not.
#pragma once

#include "agent/hooks/call.h"

// True if pools_after() must see the result.
bool pools_before(struct call *call);
void pools_after(const struct call *call);
