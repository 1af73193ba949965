// The frames by which a stack is placed in a tree of calls.
#pragma once

#include "symbols/frame.h"

typedef VEC(const struct frame *) frame_path;

struct outline_terms {
    unsigned depth;   // that stacks are cut at; 0 where they have the location alone, or are whole
    bool with_native; // keep the native frames of a stack that has script frames
    bool from_blamed; // leave out the frames below the one that is blamed
};

// Appends them innermost first, without libc's start of a thread. A stack that was cut ends with a frame that
// says so, lest its outermost function pass for a root.
void stack_outline(struct stack *stack, struct outline_terms terms, frame_path *path);
