// The source lines around a frame.
#pragma once

#include "inspection/target.h"
#include "tui/widgets/draw.h"

struct excerpt {
    unsigned first_line;
    VEC(char *) lines; // none if the file cannot be read
};

// On the core thread. Looks for the file in the process's root, and then in the inspector's.
void excerpt_init(struct excerpt *excerpt, const struct target *target, const struct frame *frame);
// The same from a file's text.
void excerpt_cut(struct excerpt *excerpt, const char *text, unsigned line);
void excerpt_deinit(struct excerpt *excerpt);

// Screen: a pane. `excerpt` is NULL while it is on its way.
void excerpt_draw(struct area area, const struct excerpt *excerpt, const struct frame *frame);
