// Which pages the kernel has said can be read, so that it is asked about each only once.
#pragma once

#include "agent/agent.h"

bool page_readable(uint64_t address);

// The pages of [start, end) may be about to go away.
void pages_forget(uint64_t start, uint64_t end);

// Around the call that takes them, if we will see it return: nothing is remembered in between.
void pages_change_begin(void);
void pages_change_end(void);
