// Folding recursion, so that each depth of it is not a stack of its own.
//
// A run of frames that is repeated at once is kept once. Innermost first, `leaf walk walk walk main` becomes
// `leaf walk main`, and `leaf a b a b a b main` becomes `leaf a b main`. No call is made up:
// two frames are neighbours afterwards only if they were before.
#pragma once

#include "symbols/frame.h"

#include <string.h>

#define RECURSION_CYCLE_MAX 64

// The length of the shortest run that ends `frames` twice over, or 0: for folding a frame at a time.
static inline size_t recursion_repeat_at_end(const uint64_t *frames, size_t count)
{
    const uint64_t *end = frames + count;
    for (size_t length = 1; 2 * length <= count && length <= RECURSION_CYCLE_MAX; length++)
        if (end[-1] == *(end - 1 - length) &&
            memcmp(end - length, end - 2 * length, length * sizeof *frames) == 0)
            return length;
    return 0;
}

// Folds return addresses, or any other words that stand for frames, in place. Returns how many are left.
size_t recursion_fold(uint64_t *frames, size_t count);
// The same for named frames.
void recursion_fold_frames(frame_list *frames);
