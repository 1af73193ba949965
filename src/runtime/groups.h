// What a runtime that has no holders can tell of its memory by where it came from.
#pragma once

#include "symbols/frame.h"

enum group_kind {
    GROUP_GOROUTINES, // that one statement has started
    GROUP_OBJECTS,    // that one stack has allocated, with any that no collection has looked at yet
};

// What collections have done with the objects that they have looked at.
enum fate {
    FATE_UNCLEAR,
    FATE_KEPT,  // nearly all
    FATE_FREED, // nearly all
};

// Stacks last as long as the target, so the same group has the same `stack` in each reading.
struct origin_group {
    enum group_kind kind;
    struct stack *stack;
    int64_t count, bytes;

    // Of goroutines.
    int64_t ended;            // how many were there in one reading and gone in the next, in all so far
    struct stack *waiting_at; // the commonest; NULL if none waits

    enum fate fate; // of objects
};

typedef VEC(struct origin_group) origin_group_list;
