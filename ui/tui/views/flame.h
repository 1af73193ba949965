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

// Members of a panel_kind, and elements of its keys.
#define FLAME_STATE \
    .click = flame_click, .state_size = sizeof(struct flame_state), .state_deinit = flame_deinit
// clang-format off
#define FLAME_KEYS \
    {.key = KEY_UP, .name = "arrows", .label = "move", .help = "go to the box above, below or beside", \
     .press = flame_press}, \
    {.key = KEY_DOWN, .press = flame_press}, \
    {.key = KEY_LEFT, .press = flame_press}, \
    {.key = KEY_RIGHT, .press = flame_press}, \
    {.key = '\n', .name = "Enter", .label = "zoom", .help = "give the box the whole width", .press = flame_press}, \
    {.key = KEY_ESCAPE, .name = "Esc", .label = "zoom out", .help = "show the whole graph again", \
     .press = flame_press}
// clang-format on
