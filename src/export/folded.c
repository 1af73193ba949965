// Folded stacks: "outermost;...;innermost VALUE", a line for each distinct stack of functions.
#include "export/profile.h"

#include <inttypes.h>
#include <string.h>

struct line {
    char *stack;
    uint64_t value;
};

static char *fold(struct stack *stack, const struct snapshot *labelled)
{
    stack_borrow(stack);
    const frame_list *frames = stack_frames(stack);
    scoped_vec VEC(char) text = {0};
    for (size_t i = frames->count; i-- > 0;) {
        scoped_free char *name = frame_name(&frames->items[i]);
        for (const char *letter = name; *letter; letter++)
            vec_push(&text, *letter == ';' ? ':' : *letter); // the format has no escapes
        vec_push(&text, i ? ';' : '\0');
    }
    const char *folded = text.items ?: "(unknown)";
    return labelled ? xasprintf("pid %d;%s", labelled->pid, folded) : xstrdup(folded);
}

static int compare_lines(const void *left, const void *right)
{
    return strcmp(((const struct line *)left)->stack, ((const struct line *)right)->stack);
}

void write_folded(FILE *out, const struct profile *profile)
{
    scoped_vec VEC(struct line) lines = {0};
    vec_each (sample, &profile->samples) {
        int64_t value = site_measure(sample->site, profile->measure);
        if (value > 0)
            vec_push(&lines, (struct line){.stack = fold(sample->site->stack, sample_label(profile, sample)),
                                           .value = (uint64_t)value});
    }
    vec_sort(&lines, compare_lines);
    vec_each (line, &lines) {
        if (line + 1 < lines.items + lines.count && compare_lines(line, line + 1) == 0)
            line[1].value += line->value;
        else
            fprintf(out, "%s %" PRIu64 "\n", line->stack, line->value);
        free(line->stack);
    }
}
