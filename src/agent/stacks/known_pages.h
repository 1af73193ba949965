// The agent's use of the table of readable pages, and the cache in front of it.
#pragma once

#include "agent/agent.h"

bool page_look_up(uint64_t address);

static inline bool page_readable(uint64_t address)
{
    return likely(page_is_known(state.known_pages, address)) || page_look_up(address);
}

// For an object of a few pages at most.
bool pages_readable(uint64_t start, uint64_t size);

// After the call that made [start, end) readable.
void pages_add(uint64_t start, uint64_t end);
// Before a call that may take it away. True if we had relied on any of it.
bool pages_remove(uint64_t start, uint64_t end);
// The main stack grows with no call. A stack pointer below the part that we know shows that it has.
void pages_note_stack(uint64_t sp);
