// A `struct call_tree`, which is the panel's data, as lines that fold.
#pragma once

#include "analysis/call_tree.h"
#include "tui/panels/listing.h"

#include <curses.h>

struct branch_state {
    struct map folds;  // by id
    uint32_t selected; // an id
    struct place place;
    VEC(uint32_t) lines; // the indexes of the nodes that are not folded away
};

bool branches_say_if_empty(struct area area, const struct draw_context *context, const char *reason);
void branches_draw(struct area area, const struct draw_context *context, const char *total_title,
                   const char *name_title);
const struct call_node *branches_selected(const struct draw_context *context);
void branches_press(const struct draw_context *context, int key);
void branches_click(const struct draw_context *context, int line, int column);
void branches_deinit(void *pointer);

// Members of a panel_kind, and elements of its keys.
#define BRANCH_STATE \
    .click = branches_click, .state_size = sizeof(struct branch_state), .state_deinit = branches_deinit
// clang-format off
#define BRANCH_KEYS \
    {.key = '\n', .name = "Enter", .label = "fold", .help = "fold or unfold the branch", \
     .press = branches_press}, \
    {.key = KEY_LEFT, .name = "Left Right", .help = "fold or go up; unfold or go down", \
     .press = branches_press}, \
    {.key = '*', .label = "unfold all", .help = "unfold everything below", .press = branches_press}, \
    {.key = KEY_RIGHT, .press = branches_press}, \
    {.key = KEY_UP, .press = branches_press}, \
    {.key = KEY_DOWN, .press = branches_press}, \
    {.key = KEY_PPAGE, .press = branches_press}, \
    {.key = KEY_NPAGE, .press = branches_press}, \
    {.key = KEY_HOME, .press = branches_press}, \
    {.key = KEY_END, .press = branches_press}
// clang-format on
