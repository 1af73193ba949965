// The Tree view: callees, callers and a flame graph.
#include "tui/screen.h"
#include "tui/terminal.h"
#include "tui/views/branches.h"
#include "tui/views/flame.h"

#include <curses.h>
#include <string.h>

static void *fetch(const struct fetch_context *fetch_context)
{
    struct call_tree_terms terms = {
        .direction = strcmp(fetch_context->words[0], "callers") == 0 ? TREE_CALLERS : TREE_CALLEES,
        .with_native = fetch_context->word_count > 1,
        .filter = fetch_context->filter};
    struct call_tree *tree = call_tree_create(fetch_context->target, terms);
    if (!tree)
        error_cancelled(fetch_context->err);
    return tree;
}

static const char NO_STACKS[] = "Nothing is live that was allocated since the attach or the last reset.";

static void draw_tree(struct area area, const struct draw_context *context)
{
    if (!branches_say_if_empty(area, context, NO_STACKS))
        branches_draw(area, context, "LIVE", "FUNCTION");
}

static const struct view_key tree_keys[] = {BRANCH_KEYS};

#define TREE_PANEL(direction)                                                                                \
    .title = (direction), .words = (direction), .refresh = REFRESH_ON_TICK, KEYS(tree_keys), .fetch = fetch, \
    .draw_body = draw_tree, BRANCH_STATE

static const struct panel_kind callees = {TREE_PANEL("callees")}, callers = {TREE_PANEL("callers")};

static bool has_scripts(const struct draw_context *context)
{
    (void)context;
    return screen.has_scripts;
}

static const struct panel_kind with_native = {.title = "with native frames",
                                              .words = "callees native",
                                              .applies = has_scripts,
                                              .refresh = REFRESH_ON_TICK,
                                              KEYS(tree_keys),
                                              .fetch = fetch,
                                              .draw_body = draw_tree,
                                              BRANCH_STATE};

static void draw_flame(struct area area, const struct draw_context *context)
{
    if (!branches_say_if_empty(area, context, NO_STACKS))
        flame_draw(area, context);
}

static const struct view_key flame_keys[] = {FLAME_KEYS};

static const struct panel_kind flame = {
    .title = "flame graph",
    .words = "callees",
    .refresh = REFRESH_ON_TICK,
    KEYS(flame_keys),
    .fetch = fetch,
    .draw_body = draw_flame,
    FLAME_STATE,
};

static bool applies(struct target *target)
{
    return target_can(target, TARGET_SITES);
}

static const struct view tree_view = {
    .name = "Tree",
    .digit = 2,
    .help = "the live heap by callee and by caller, and as a flame graph",
    .applies = applies,
    PANELS(&callees, &callers, &flame, &with_native),
};
REGISTER(views, tree_view);
