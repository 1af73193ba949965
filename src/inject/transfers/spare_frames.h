// Frames for threads that have no room on their stacks. They lie in gaps above the main thread's stack and
// after glibc's variables. The pages of the program's own variables would not do: it may protect them at any
// time.
#pragma once

#include "arch/registers.h"
#include "memory/module.h"
#include "proc/maps.h"

// Appends the address of each place that can take a `struct resume_frame` now.
void spare_frames_find(const struct modules *modules, const struct maps *maps, word_vector *places);
// Zeroes the finished frames, or with `pending` all. `memory` is open for writing.
void spare_frames_erase(const struct modules *modules, const struct memory *memory, bool pending);
