// A flame graph of a `struct call_tree`, which is the panel's data. The root is at the top.
#pragma once

#include "tui/view.h"

struct flame_box {
    uint32_t id;
    int level, left, width;
};

struct flame_state {
    uint32_t selected, zoomed; // ids of nodes
    int top_level;
    VEC(struct flame_box) boxes; // as last drawn; on each level from left to right
};

void flame_draw(struct area area, const struct draw_context *context);
// For the arrows, Enter and Esc.
void flame_press(const struct draw_context *context, int key);
void flame_click(const struct draw_context *context, int line, int column);
void flame_deinit(void *state);
