#include "report/labels.h"

#include "base/templates.h"
#include "base/text.h"

#include <string.h>

// The next frame: outwards among those of the blamed one's kind, or inwards. NULL past the end.
static const struct frame *step_from(struct stack *stack, const struct frame *frame, int direction)
{
    const frame_list *frames = stack_frames(stack);
    bool script = stack_blamed(stack)->script;
    do
        frame = frame == (direction > 0 ? frames->items + frames->count - 1 : frames->items)
                    ? NULL
                    : frame + direction;
    while (frame && direction > 0 && frame->script != script);
    return frame;
}

static int compare_texts(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) : COMPARE(!!a, !!b);
}

// By what is shown of them.
static int compare_frames(const struct frame *a, const struct frame *b)
{
    if (!a || !b)
        return COMPARE(!!a, !!b);
    return compare_texts(a->function, b->function) ?: compare_texts(a->file, b->file) ?: COMPARE(a->line, b->line)
           ?: a->function ? 0 : COMPARE(a->offset, b->offset);
}

// Where two stacks of one location part ways.
struct fork {
    int direction;  // 1 among the callers, -1 among the callees, 0 if they never do
    unsigned steps; // from the blamed frame
    int order;
};

static struct fork find_fork(struct stack *a, struct stack *b)
{
    for (int direction = 1; stack_blamed(a) && stack_blamed(b) && direction >= -1; direction -= 2) {
        const struct frame *left = stack_blamed(a), *right = stack_blamed(b);
        for (unsigned steps = 1; left && right; steps++) {
            left = step_from(a, left, direction);
            right = step_from(b, right, direction);
            if (compare_frames(left, right))
                return (struct fork){direction, steps, compare_frames(left, right)};
        }
    }
    return (struct fork){0};
}

static int compare_stacks(const void *left, const void *right)
{
    struct stack *a = **(struct stack *const *const *)left, *b = **(struct stack *const *const *)right;
    return strcmp(stack_location(a), stack_location(b)) ?: find_fork(a, b).order;
}

// The neighbour that shares more with it is the one that it must be told from.
static struct fork later_fork(struct fork a, struct fork b)
{
    if (!a.direction || !b.direction)
        return a.direction ? a : b;
    return a.direction < b.direction || (a.direction == b.direction && a.steps > b.steps) ? a : b;
}

static void append_frame(char **label, struct stack *stack, struct fork fork)
{
    const struct frame *frame = stack_blamed(stack);
    for (unsigned i = 0; frame && i < fork.steps; i++)
        frame = step_from(stack, frame, fork.direction);
    scoped_free char *text = !frame ? NULL
                             : frame->function && frame->line
                                 ? xasprintf("%s:%u", frame->function, frame->line)
                             : frame->function ? xstrdup(frame->function)
                                               : frame_describe(frame);
    if (text)
        text_append(label, " %s %s", fork.direction < 0 ? ">" : fork.steps > 1 ? "<<" : "<", text);
}

static struct fork find_named_caller(struct stack *stack)
{
    const struct frame *frame = stack_blamed(stack);
    unsigned steps = 0;
    for (; frame && !frame->function && !frame->file; steps++)
        frame = step_from(stack, frame, 1);
    return (struct fork){.direction = frame && steps, .steps = steps};
}

static char *make_label(struct stack *stack, struct fork fork, bool whole)
{
    scoped_free char *label = xstrdup(stack_location(stack));
    struct fork named = find_named_caller(stack);
    if (fork.direction > 0 && fork.steps < named.steps)
        append_frame(&label, stack, fork);
    if (named.direction)
        append_frame(&label, stack, named);
    if (fork.direction < 0 || (fork.direction > 0 && fork.steps > named.steps))
        append_frame(&label, stack, fork);
    scoped_free char *shorter = whole ? NULL : templates_drop(label, 0);
    return text_printable(shorter ?: label);
}

void labels_make(label_list *labels, struct stack *const *stacks, size_t count, bool whole)
{
    scoped_vec VEC(struct stack *const *) order = {0};
    size_t first = labels->count;
    for (size_t i = 0; i < count; i++) {
        vec_push(labels, stacks[i] ? NULL : xstrdup("-"));
        if (stacks[i])
            vec_push(&order, &stacks[i]);
    }
    vec_sort(&order, compare_stacks);
    struct fork before = {0};
    for (size_t i = 0; i < order.count; i++) {
        struct stack *stack = *order.items[i], *next = i + 1 < order.count ? *order.items[i + 1] : NULL;
        struct fork after = next && strcmp(stack_location(stack), stack_location(next)) == 0
                                ? find_fork(stack, next)
                                : (struct fork){0};
        labels->items[first + (size_t)(order.items[i] - stacks)] =
            make_label(stack, later_fork(before, after), whole);
        before = after;
    }
}

void labels_of_column(label_list *labels, const struct table *table, size_t column, size_t first, size_t end)
{
    scoped_vec VEC(struct stack *) stacks = {0};
    for (size_t row = first; row < end; row++)
        vec_push(&stacks, table_row(table, row)[column].stack);
    labels_make(labels, stacks.items, stacks.count, table->full);
}

void labels_deinit(label_list *labels)
{
    vec_each (label, labels)
        free(*label);
    vec_deinit(labels);
}
