// The Tree view: callees, callers and a flame graph.
#include "base/units.h"
#include "tui/panels/listing.h"
#include "tui/terminal.h"
#include "tui/views/call_tree.h"
#include "tui/views/flame.h"

#include <curses.h>
#include <string.h>

#define OPENS_AT_SHARE 0.05 // a branch that holds this much unfolds by itself
#define STAT_COLUMNS 8
#define NAME_COLUMNS_MIN 24

static char folded, unfolded; // only their addresses count

struct tree_state {
    struct map folds;  // by id
    uint32_t selected; // an id
    struct place place;
    VEC(uint32_t) lines; // the indexes of the nodes that are not folded away
};

static void *fetch(const struct fetch_context *fetch_context)
{
    enum tree_direction direction =
        strcmp(fetch_context->words[0], "callers") == 0 ? TREE_CALLERS : TREE_CALLEES;
    struct call_tree *tree = call_tree_create(fetch_context->target, direction, fetch_context->filter);
    if (!tree)
        error_cancelled(fetch_context->err);
    return tree;
}

static bool is_open(struct tree_state *state, const struct call_tree *tree, const struct call_node *node)
{
    if (node->size == 1)
        return false;
    if (!map_get(&state->folds, node->id) &&
        (double)node->total_bytes >= OPENS_AT_SHARE * (double)tree->nodes[0].total_bytes)
        map_put(&state->folds, node->id, &unfolded);
    return map_get(&state->folds, node->id) == &unfolded;
}

// Finds the lines and the selection in a tree that may be new, and gives the selected node.
static const struct call_node *list_lines(struct tree_state *state, const struct call_tree *tree, long step)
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

static bool say_if_empty(struct area area, const struct draw_context *context)
{
    struct pen pen = pen_at(area, 1);
    bool empty = ((const struct call_tree *)context->data)->count == 1;
    if (empty)
        pen_print(&pen, STYLE_PLAIN, "  %s",
                  context->filter ? "Nothing matches the filter."
                                  : "Nothing is live that was allocated since the attach or the last reset.");
    return empty;
}

static void draw_tree(struct area area, const struct draw_context *context)
{
    const struct call_tree *tree = context->data;
    struct tree_state *state = context->state;
    if (say_if_empty(area, context))
        return;
    struct pen pen = pen_at(area_take_top(&area, 1), 0);
    pen_print(&pen, STYLE_HEADING, "%*s%*s  SHARE %*s  ", STAT_COLUMNS, "LIVE", STAT_COLUMNS, "OWN",
              STAT_COLUMNS, "");
    // Deep down, the whole tree slides left.
    uint32_t levels = (uint32_t)MAX(2, (pen_room(&pen) - NAME_COLUMNS_MIN) / 2);
    pen_left(&pen, STYLE_HEADING, pen_room(&pen), "FUNCTION");
    state->place.height = (size_t)area.height;
    uint32_t depth = list_lines(state, tree, 0)->depth;
    for (size_t line = state->place.top;
         line < MIN(state->lines.count, state->place.top + state->place.height); line++) {
        pen = pen_at(area, (int)(line - state->place.top));
        pen.selected = line == state->place.selected;
        draw_node(pen, context, &tree->nodes[state->lines.items[line]], depth - MIN(depth, levels));
    }
}

static void press_tree(const struct draw_context *context, int key)
{
    const struct call_tree *tree = context->data;
    struct tree_state *state = context->state;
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

static void click_tree(const struct draw_context *context, int line, int column)
{
    (void)column;
    struct tree_state *state = context->state;
    long step = (long)state->place.top + line - 1 - (long)state->place.selected;
    if (line && !step)
        press_tree(context, '\n');
    else if (line)
        list_lines(state, context->data, step);
}

static void deinit_tree(void *pointer)
{
    struct tree_state *state = pointer;
    map_deinit(&state->folds);
    vec_deinit(&state->lines);
}

static const struct view_key tree_keys[] = {
    {.key = '\n', .name = "Enter", .label = "fold", .help = "fold or unfold the branch", .press = press_tree},
    {.key = KEY_LEFT, .name = "Left Right", .help = "fold or go up; unfold or go down", .press = press_tree},
    {.key = '*', .label = "unfold all", .help = "unfold everything below", .press = press_tree},
    {.key = KEY_RIGHT, .press = press_tree},
    {.key = KEY_UP, .press = press_tree},
    {.key = KEY_DOWN, .press = press_tree},
    {.key = KEY_PPAGE, .press = press_tree},
    {.key = KEY_NPAGE, .press = press_tree},
    {.key = KEY_HOME, .press = press_tree},
    {.key = KEY_END, .press = press_tree},
};

#define TREE_PANEL(direction)                                                                                \
    .title = (direction), .words = (direction), .refresh = REFRESH_ON_TICK, KEYS(tree_keys), .fetch = fetch, \
    .draw_body = draw_tree, .click = click_tree, .state_size = sizeof(struct tree_state),                    \
    .state_deinit = deinit_tree

static const struct panel_kind callees = {TREE_PANEL("callees")}, callers = {TREE_PANEL("callers")};

static void draw_flame(struct area area, const struct draw_context *context)
{
    if (!say_if_empty(area, context))
        flame_draw(area, context);
}

static const struct view_key flame_keys[] = {
    {.key = KEY_UP,
     .name = "arrows",
     .label = "move",
     .help = "go to a caller, a callee or a neighbour",
     .press = flame_press},
    {.key = KEY_DOWN, .press = flame_press},
    {.key = KEY_LEFT, .press = flame_press},
    {.key = KEY_RIGHT, .press = flame_press},
    {.key = '\n',
     .name = "Enter",
     .label = "zoom",
     .help = "give the function the whole width",
     .press = flame_press},
    {.key = KEY_ESCAPE,
     .name = "Esc",
     .label = "zoom out",
     .help = "show the whole graph again",
     .press = flame_press},
};

static const struct panel_kind flame = {
    .title = "flame graph",
    .words = "callees",
    .refresh = REFRESH_ON_TICK,
    KEYS(flame_keys),
    .fetch = fetch,
    .draw_body = draw_flame,
    .click = flame_click,
    .state_size = sizeof(struct flame_state),
    .state_deinit = flame_deinit,
};

static bool applies(struct target *target)
{
    return target->snapshot.counted;
}

static const struct view tree_view = {
    .name = "Tree",
    .digit = 2,
    .help = "the live heap by callee and by caller, and as a flame graph",
    .applies = applies,
    PANELS(&callees, &callers, &flame),
};
REGISTER(views, tree_view);
