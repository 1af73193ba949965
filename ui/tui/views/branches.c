#include "tui/views/branches.h"

#include "base/units.h"
#include "tui/terminal.h"

#define OPENS_AT_SHARE 0.05 // a branch that holds this much unfolds by itself
#define STAT_COLUMNS 8
#define NAME_COLUMNS_MIN 24

static char folded, unfolded; // only their addresses count

static bool is_open(struct branch_state *state, const struct call_tree *tree, const struct call_node *node)
{
    if (node->size == 1)
        return false;
    if (!map_get(&state->folds, node->id) && !(tree->starts_folded && node->depth) &&
        (double)node->total_bytes >= OPENS_AT_SHARE * (double)tree->nodes[0].total_bytes)
        map_put(&state->folds, node->id, &unfolded);
    return map_get(&state->folds, node->id) == &unfolded;
}

// Finds the lines and the selection in a tree that may be new, and gives the selected node.
static const struct call_node *list_lines(struct branch_state *state, const struct call_tree *tree, long step)
{
    state->lines.count = 0;
    for (size_t i = 0; i < tree->count;
         i += is_open(state, tree, &tree->nodes[i]) ? 1 : tree->nodes[i].size) {
        if (tree->nodes[i].id == state->selected)
            state->place.selected = state->lines.count;
        vec_push(&state->lines, (uint32_t)i);
    }
    state->place.selected = (size_t)MAX(0, (long)state->place.selected + step);
    place_settle(&state->place, state->lines.count);
    const struct call_node *node =
        &tree->nodes[state->lines.count ? state->lines.items[state->place.selected] : 0];
    state->selected = node->id;
    return node;
}

static void draw_node(struct pen pen, const struct draw_context *context, const struct call_node *node,
                      uint32_t outdent)
{
    const struct call_tree *tree = context->data;
    double share = (double)node->total_bytes / (double)tree->nodes[0].total_bytes;
    pen_print(&pen, STYLE_PLAIN, "%s", pen.selected ? ">" : " ");
    pen_right(&pen, STYLE_STRONG, STAT_COLUMNS - 1, format_size((double)node->total_bytes).text);
    pen_right(&pen, node->own_bytes ? STYLE_PLAIN : STYLE_FAINT, STAT_COLUMNS,
              format_size((double)node->own_bytes).text);
    pen_print(&pen, STYLE_PLAIN, " %5.1f%% ", share * 100);
    pen_bar(&pen, STYLE_ACCENT, STAT_COLUMNS, share);
    pen_print(&pen, STYLE_PLAIN, "  ");
    pen_repeat(&pen, STYLE_FAINT,
               MIN((int)(node->depth - MIN(node->depth, outdent)) * 2, pen_room(&pen) - NAME_COLUMNS_MIN / 2),
               " ");
    const char *mark = is_open(context->state, tree, node) ? glyph("▾", "-") : glyph("▸", "+");
    pen_print(&pen, STYLE_ACCENT, "%s ", node->size > 1 ? mark : " ");
    pen_left(&pen, node->own_bytes ? STYLE_STRONG : STYLE_PLAIN, pen_room(&pen), node->name);
}

const struct call_node *branches_selected(const struct draw_context *context)
{
    return list_lines(context->state, context->data, 0);
}

bool branches_say_if_empty(struct area area, const struct draw_context *context, const char *reason)
{
    struct pen pen = pen_at(area, 1);
    bool empty = ((const struct call_tree *)context->data)->count == 1;
    if (empty)
        pen_print(&pen, STYLE_PLAIN, "  %s", context->filter ? "Nothing matches the filter." : reason);
    return empty;
}

void branches_draw(struct area area, const struct draw_context *context, const char *total_title,
                   const char *name_title)
{
    const struct call_tree *tree = context->data;
    struct branch_state *state = context->state;
    struct pen pen = pen_at(area_take_top(&area, 1), 0);
    pen_print(&pen, STYLE_HEADING, "%*s%*s  SHARE %*s  ", STAT_COLUMNS, total_title, STAT_COLUMNS, "OWN",
              STAT_COLUMNS, "");
    // Deep down, the whole tree slides left.
    uint32_t levels = (uint32_t)MAX(2, (pen_room(&pen) - NAME_COLUMNS_MIN) / 2);
    pen_left(&pen, STYLE_HEADING, pen_room(&pen), name_title);
    state->place.height = (size_t)area.height;
    uint32_t depth = list_lines(state, tree, 0)->depth;
    for (size_t line = state->place.top;
         line < MIN(state->lines.count, state->place.top + state->place.height); line++) {
        pen = pen_at(area, (int)(line - state->place.top));
        pen.selected = line == state->place.selected;
        draw_node(pen, context, &tree->nodes[state->lines.items[line]], depth - MIN(depth, levels));
    }
}

void branches_press(const struct draw_context *context, int key)
{
    const struct call_tree *tree = context->data;
    struct branch_state *state = context->state;
    const struct call_node *node = list_lines(state, tree, key_rows(key, state->place.height));
    bool open = is_open(state, tree, node);
    if (key == KEY_LEFT && !open)
        state->selected = tree->nodes[node->parent].id;
    else if (key == KEY_RIGHT && open)
        state->selected = node[1].id;
    else if (key == KEY_LEFT || key == KEY_RIGHT || key == '\n')
        map_put(&state->folds, node->id, open ? &folded : &unfolded);
    for (uint32_t i = 0; key == '*' && i < node->size; i++)
        if (node[i].size > 1)
            map_put(&state->folds, node[i].id, &unfolded);
}

void branches_click(const struct draw_context *context, int line, int column)
{
    (void)column;
    struct branch_state *state = context->state;
    long step = (long)state->place.top + line - 1 - (long)state->place.selected;
    if (line && !step)
        branches_press(context, '\n');
    else if (line)
        list_lines(state, context->data, step);
}

void branches_deinit(void *pointer)
{
    struct branch_state *state = pointer;
    map_deinit(&state->folds);
    vec_deinit(&state->lines);
}
