// Where the signal handlers that a stopped thread is inside will return to.
#pragma once

#include "arch/registers.h"
#include "memory/memory.h"
#include "proc/maps.h"

// Appends the interrupted address of every signal frame on the thread's stacks. It goes by the layout of a
// frame, so it also finds a dead one that nothing has overwritten.
void signal_frames_find(const struct memory *memory, const struct maps *maps, const struct registers *regs,
                        word_vector *interrupted);
// Whether a handler that was started with the stack pointer at `top` may just have returned to `regs`.
bool signal_frames_lead_to(const struct memory *memory, const struct maps *maps, uint64_t top,
                           const struct registers *regs);
