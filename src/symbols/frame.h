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

// A VEC with narrow counts, since every site has one.
typedef struct {
    struct frame *items;
    uint32_t count, capacity;
} frame_list;

// What tables show of a stack's blamed frame. Stacks share these, and they last for ever.
struct blame {
    const char *location;
    const char *function, *file, *module; // as in the frame
    bool script;
};

// A stack, innermost first. Naming is slow and most stacks are never shown, so it waits until asked for:
// read a stack through the functions below.
struct stack {
    void (*name)(struct stack *stack); // fills `frames`; NULL once that is done
    frame_list frames;
    // The screen's thread reads these while `skip` replaces them.
    const struct blame *_Atomic blame;
    _Atomic uint32_t blamed; // an index in `frames`, plus 1; 0 until it is known
    _Atomic uint32_t skips;  // the changes of `skip` that these two follow
    uint64_t identity;       // 0 until it is known
};

// The frames stay until stack_deinit(), unless the stack is borrowed.
const frame_list *stack_frames(struct stack *stack);

// Named frames take ten times the memory of the rest of a site, so a pass over many stacks borrows each: if
// it had no frames yet, it drops them again at the end of the scope.
#define stack_borrow(borrowed) SCOPED(stack_loan_end) struct stack_loan loan_ = {(borrowed), (borrowed)->name}

struct stack_loan {
    struct stack *stack;
    void (*name)(struct stack *stack);
};

void stack_loan_end(const struct stack_loan *loan);

// The first frame that is no wrapper, or else the last, among the script frames if there are any. NULL in an
// empty stack.
const struct frame *stack_unwrapped(struct stack *stack);
// The frame to blame: from that one outwards, the first of the program's own (symbols/blame.h).
const struct frame *stack_blamed(struct stack *stack);

// These leave no frames behind.

// The same frame; never NULL.
const struct blame *stack_blame(struct stack *stack);
// That frame as text.
const char *stack_location(struct stack *stack);
// For a stack without frames, or one whose location was saved. NULL has it worked out again.
void stack_set_location(struct stack *stack, const char *location);
// A hash that is the same for the same stack in any process, wherever its code was loaded. It may not need
// the names.
uint64_t stack_identity(struct stack *stack);
// Whether any frame's function, file or module holds `text`, in any case.
bool stack_matches(struct stack *stack, const char *text);

void stack_deinit(struct stack *stack);

// A new string: "function (file:line)", "function (module)", "module+0xOFFSET" or a script's "file:line".
char *frame_describe(const struct frame *frame);
