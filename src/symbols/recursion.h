// Folding recursion, so that each depth of it is not a stack of its own.
//
// A run of frames that is repeated at once is kept once. Innermost first, `leaf walk walk walk main` becomes
// `leaf walk main`, and `leaf a b a b a b main` becomes `leaf a b main`. No call is made up:
// two frames are neighbours afterwards only if they were before.
#pragma once

#include "base/repeats.h"
#include "symbols/frame.h"

// repeats_fold() does the same for return addresses.
void recursion_fold_frames(frame_list *frames);
