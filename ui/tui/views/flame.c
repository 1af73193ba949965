#include "tui/views/flame.h"

#include "analysis/call_tree.h"
#include "tui/screen.h"
#include "tui/terminal.h"

#include <curses.h>
#include <math.h>
#include <string.h>

struct layout {
    const struct call_tree *tree;
    struct flame_state *state;
    struct area area;
};

static void draw_box(const struct layout *layout, const struct call_node *node, int left, int width,
                     bool above_zoom)
{
    struct flame_state *state = layout->state;
    vec_push(&state->boxes,
             (struct flame_box){.id = node->id, .level = (int)node->depth, .left = left, .width = width});
    struct pen pen = pen_at(layout->area, (int)node->depth - state->top_level);
    pen.column += left;
    pen.end = MIN(pen.end, pen.column + width);
    pen.selected = node->id == state->selected;
    enum style style =
        above_zoom ? STYLE_FAINT : STYLE_FLAME + map_hash(0, node->name, strlen(node->name)) % FLAME_STYLES;
    pen_print(&pen, style, "%s%s", pen.selected ? ">" : glyph("▏", "|"), width > 2 ? node->name : "");
    struct short_text bytes = format_size((double)node->total_bytes);
    if (pen_room(&pen) > (int)strlen(bytes.text) + 1)
        pen_print(&pen, style, " %s", bytes.text);
    pen_repeat(&pen, style, pen_room(&pen), " ");
}

// Edges are rounded, not widths, so that children never outgrow their parent.
static void draw_subtree(const struct layout *layout, size_t index, double left, double width)
{
    const struct call_node *nodes = layout->tree->nodes, *node = &nodes[index];
    int columns = (int)(lround(left + width) - lround(left));
    if (columns < 1)
        return;
    draw_box(layout, node, (int)lround(left), columns, false);
    for (size_t child = index + 1; child < index + node->size; child += nodes[child].size) {
        double share = width * (double)nodes[child].total_bytes / (double)node->total_bytes;
        draw_subtree(layout, child, left, share);
        left += share;
    }
}

static void draw_caption(struct pen pen, const struct call_tree *tree, const struct call_node *node)
{
    pen_print(&pen, STYLE_STRONG, " %s", format_size((double)node->total_bytes).text);
    pen_print(&pen, STYLE_PLAIN, "  %.1f%%  own %s  ",
              100.0 * (double)node->total_bytes / (double)tree->nodes[0].total_bytes,
              format_size((double)node->own_bytes).text);
    pen_left(&pen, STYLE_STRONG, pen_room(&pen), node->name);
}

void flame_draw(struct area area, const struct draw_context *context)
{
    const struct call_tree *tree = context->data;
    struct flame_state *state = context->state;
    const struct call_node *selected = &tree->nodes[call_tree_find(tree, state->selected)];
    size_t zoomed = call_tree_find(tree, state->zoomed);
    draw_caption(pen_at(area_take_bottom(&area, 1), 0), tree, selected);
    state->selected = selected->id;
    state->zoomed = tree->nodes[zoomed].id;
    state->top_level = MAX(0, (int)selected->depth + 2 - area.height);
    state->boxes.count = 0;
    struct layout layout = {.tree = tree, .state = state, .area = area};
    for (size_t index = zoomed; index;)
        draw_box(&layout, &tree->nodes[index = tree->nodes[index].parent], 0, area.width, true);
    draw_subtree(&layout, zoomed, 0, area.width);
}

static void move_sideways(struct flame_state *state, int level, int step)
{
    ptrdiff_t at = 0, count = (ptrdiff_t)state->boxes.count;
    while (at < count && state->boxes.items[at].id != state->selected)
        at++;
    for (at += step; at >= 0 && at < count; at += step) {
        if (state->boxes.items[at].level == level) {
            state->selected = state->boxes.items[at].id;
            return;
        }
    }
}

void flame_press(const struct draw_context *context, int key)
{
    const struct call_tree *tree = context->data;
    struct flame_state *state = context->state;
    const struct call_node *node = &tree->nodes[call_tree_find(tree, state->selected)];
    if (key == KEY_UP)
        state->selected = tree->nodes[node->parent].id;
    else if (key == KEY_DOWN && node->size > 1)
        state->selected = node[1].id;
    else if (key == KEY_LEFT || key == KEY_RIGHT)
        move_sideways(state, (int)node->depth, key == KEY_LEFT ? -1 : 1);
    else if (key == '\n')
        state->zoomed = node->id;
    else if (key == KEY_ESCAPE && state->zoomed)
        state->zoomed = 0;
    else if (key == KEY_ESCAPE)
        screen_back();
}

void flame_click(const struct draw_context *context, int line, int column)
{
    struct flame_state *state = context->state;
    vec_each (box, &state->boxes) {
        if (box->level == line + state->top_level && column >= box->left && column < box->left + box->width) {
            state->zoomed = state->selected == box->id ? box->id : state->zoomed;
            state->selected = box->id;
        }
    }
}

void flame_deinit(void *state)
{
    vec_deinit(&((struct flame_state *)state)->boxes);
}
