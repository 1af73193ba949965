// Where the signal handlers that a stopped thread is inside will return to.
#pragma once

#include "inject/stop.h"
#include "memory/memory.h"
#include "proc/maps.h"

typedef VEC(uint64_t) address_list;

// Appends the interrupted address of every signal frame on the thread's stacks. It goes by the look of a
// frame, so it also finds a dead one that nothing has overwritten.
void signal_frames_find(const struct memory *memory, const struct maps *maps,
                        const struct stopped_thread *thread, address_list *interrupted);
