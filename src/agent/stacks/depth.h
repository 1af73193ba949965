// Which native frames a depth keeps. The agent applies this as it unwinds, and the inspector when it cuts the
// stacks of a greater depth.
#pragma once

#include "agent/region.h"

// Whether a stack ends after `count` frames. Whatever the depth, it goes on to the first frame that is no
// wrapper, which is the location: `located` says that one of the frames is that.
static inline bool depth_is_reached(uint32_t depth, uint32_t count, bool located)
{
    return (located && count >= depth) || count == REGION_DEPTH_MAX;
}

// The index of the one frame that depth 0 keeps, of two or more: the last, unless that is libc starting a
// thread in a wrapper. The flags say whether the modules of the last two frames start threads.
static inline uint32_t depth_zero_frame(uint32_t count, bool last_starts_threads,
                                        bool previous_starts_threads)
{
    return last_starts_threads && !previous_starts_threads ? count - 2 : count - 1;
}
