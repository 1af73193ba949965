#include "symbols/frame.h"

#include "base/map.h"
#include "base/text.h"
#include "symbols/jvm_frames.h"

#include <string.h>

const frame_list *stack_frames(struct stack *stack)
{
    if (stack->name)
        TAKE(stack->name)(stack);
    return &stack->frames;
}

// Other code may have the address, and give its name, by the next time.
static bool has_generated_code(const struct stack *stack)
{
    vec_each (frame, &stack->frames)
        if (!frame->module && frame->address && frame->function)
            return true;
    return false;
}

void stack_loan_end(const struct stack_loan *loan)
{
    if (!loan->name || has_generated_code(loan->stack))
        return;
    vec_deinit(&loan->stack->frames);
    loan->stack->name = loan->name;
}

const struct frame *stack_unwrapped(struct stack *stack)
{
    const frame_list *frames = stack_frames(stack);
    const struct frame *skipped = NULL;
    vec_each (frame, frames) {
        if (frame->script && !frame->wrapper)
            return frame;
        skipped = frame->script ? frame : skipped;
    }
    if (skipped)
        return skipped;
    vec_each (frame, frames)
        if (!frame->wrapper)
            return frame;
    return frames->count ? &frames->items[frames->count - 1] : NULL;
}

uint64_t stack_identity(struct stack *stack)
{
    if (stack->identity)
        return stack->identity;
    stack_borrow(stack);
    vec_each (frame, stack_frames(stack)) {
        scoped_free char *text = frame_describe(frame);
        stack->identity = map_hash(stack->identity ^ frame->offset, text, strlen(text));
    }
    return stack->identity;
}

void stack_deinit(struct stack *stack)
{
    vec_deinit(&stack->frames);
    stack->blame = NULL;
    stack->blamed = 0;
}

char *frame_describe(const struct frame *frame)
{
    if (frame->script && frame->file && !is_jvm_frame(frame->function, frame->file))
        return xasprintf("%s:%u", frame->file, frame->line);
    if (frame->function && frame->file)
        return xasprintf("%s (%s:%u)", frame->function, text_basename(frame->file), frame->line);
    if (frame->function && frame->module)
        return xasprintf("%s (%s)", frame->function, text_basename(frame->module));
    if (frame->function)
        return xstrdup(frame->function);
    if (frame->module)
        return xasprintf("%s+0x%lx", text_basename(frame->module), frame->offset);
    return xasprintf("0x%lx", frame->address);
}
