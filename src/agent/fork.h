// A forked child inherits the patches, but finds its state zeroed: it is not counting.
#pragma once

#include "agent/agent.h"

// In a new child whose forks are followed, takes a region of its own and switches counting on.
// True if it did.
bool fork_settle(void);
