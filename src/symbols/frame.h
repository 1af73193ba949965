// Named stack frames. All their text is untrusted.
#pragma once

#include "base/vec.h"

#include <stdbool.h>

// The strings belong to whoever named the frame, and last as long as it does.
struct frame {
    const char *function; // NULL if unknown
    const char *file;     // NULL if unknown
    const char *module;   // a path; NULL for code outside any file
    const char *build_id; // of that, in hexadecimal; NULL if unknown
    uint64_t address;     // the return address in the process; 0 in a script's frame
    uint64_t offset;      // the same, as the module was linked
    unsigned line;        // 0 if unknown
    bool inlined;         // into the frame after it
    bool wrapper;         // it only passes an allocation on
    bool script;
};

typedef VEC(struct frame) frame_list;

// A stack, innermost first. Naming is slow and most stacks are never shown, so it waits until asked for:
// read a stack through the functions below.
struct stack {
    void (*name)(struct stack *stack); // fills `frames`; NULL once that is done
    frame_list frames;
    // The screen's thread reads these while `skip` replaces them.
    char *_Atomic location;
    _Atomic uint32_t blamed; // an index in `frames`, plus 1; 0 until it is known
    _Atomic uint32_t skips;  // the changes of `skip` that these two follow
    uint64_t identity;       // 0 until it is known
};

const frame_list *stack_frames(struct stack *stack);
// The first frame that is no wrapper, or else the last, among the script frames if there are any. NULL in an
// empty stack.
const struct frame *stack_unwrapped(struct stack *stack);
// The frame to blame: from that one outwards, the first of the program's own (symbols/blame.h).
const struct frame *stack_blamed(struct stack *stack);
// That frame as text.
const char *stack_location(struct stack *stack);
// A hash that is the same for the same stack in any process, wherever its code was loaded. It may not need
// the names.
uint64_t stack_identity(struct stack *stack);
// Whether any frame's function, file or module holds `text`, in any case.
bool stack_matches(struct stack *stack, const char *text);
void stack_deinit(struct stack *stack);

// A new string: "function (file:line)", "function (module)", "module+0xOFFSET" or a script's "file:line".
char *frame_describe(const struct frame *frame);
