// How many collections a runtime has begun since a block was allocated, from the agent's log of them.
#pragma once

#include "trace/trace.h"

struct epochs {
    VEC(struct epoch) log; // oldest first
    uint32_t collections;  // by now
};

// The caller frees `log`.
void epochs_read(const struct trace *trace, struct epochs *epochs);
// For a block that a script allocated at the agent's time `born`; -1 if that is before the log.
int64_t epochs_age(const struct epochs *epochs, uint32_t born);
