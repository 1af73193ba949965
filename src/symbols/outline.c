#include "symbols/outline.h"

#include "symbols/wrappers.h"

#include <string.h>

static const struct frame cut_frame = {.function = "(callers beyond the depth)"};

static bool is_top_of_script(const struct frame *frame)
{
    return frame->function &&
           (strcmp(frame->function, "<module>") == 0 || strcmp(frame->function, "<main>") == 0);
}

static void outline_script(const frame_list *frames, const struct frame *first, unsigned depth,
                           frame_path *path)
{
    const struct frame *outermost = NULL;
    size_t count = 0;
    vec_each (frame, frames) {
        if (!frame->script)
            continue;
        outermost = frame;
        count++;
        if (frame >= first)
            vec_push(path, frame);
    }
    if (outermost && depth && count >= depth && !is_top_of_script(outermost))
        vec_push(path, &cut_frame);
}

// A native stack ends in start-up code. One that a runtime has recorded has only its length to go by.
static bool is_cut(const frame_list *frames, size_t start_up, unsigned depth)
{
    const struct frame *outermost = &frames->items[frames->count - 1];
    if (!outermost->address && !outermost->script)
        return frames->count - frames->items->wrapper == depth;
    return start_up == frames->count;
}

void stack_outline(struct stack *stack, struct outline_terms terms, frame_path *path)
{
    const frame_list *frames = stack_frames(stack);
    const struct frame *blamed = stack_blamed(stack);
    if (!blamed)
        return;
    const struct frame *first = terms.from_blamed ? blamed : frames->items;
    if (blamed->script && !terms.with_native) {
        outline_script(frames, first, terms.depth, path);
        return;
    }
    size_t start_up = wrappers_find_start_up(frames);
    for (const struct frame *frame = first; frame < MAX(frames->items + start_up, blamed + 1); frame++)
        vec_push(path, frame);
    if (terms.depth && is_cut(frames, start_up, terms.depth))
        vec_push(path, &cut_frame);
}
