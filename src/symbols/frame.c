#include "symbols/frame.h"

#include "base/map.h"
#include "base/text.h"

#include <string.h>

const frame_list *stack_frames(struct stack *stack)
{
    if (stack->name)
        TAKE(stack->name)(stack);
    return &stack->frames;
}

const struct frame *stack_blamed(struct stack *stack)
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

const char *stack_location(struct stack *stack)
{
    if (!stack->location) {
        const struct frame *frame = stack_blamed(stack);
        stack->location = frame ? frame_describe(frame) : xstrdup("(unknown)");
    }
    return stack->location;
}

uint64_t stack_identity(struct stack *stack)
{
    if (stack->identity)
        return stack->identity;
    vec_each (frame, stack_frames(stack)) {
        scoped_free char *text = frame_describe(frame);
        stack->identity = map_hash(stack->identity ^ frame->offset, text, strlen(text));
    }
    return stack->identity;
}

static bool holds(const char *field, const char *text)
{
    return field && strcasestr(field, text);
}

bool stack_matches(struct stack *stack, const char *text)
{
    vec_each (frame, stack_frames(stack))
        if (holds(frame->function, text) || holds(frame->file, text) ||
            (frame->module && holds(text_basename(frame->module), text)))
            return true;
    return holds(stack_location(stack), text);
}

void stack_deinit(struct stack *stack)
{
    vec_deinit(&stack->frames);
    free(TAKE(stack->location));
}

char *frame_describe(const struct frame *frame)
{
    if (frame->script && frame->file)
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
