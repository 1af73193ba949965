// The Holders view: the variables that hold the heap, as a tree that opens and as a flame graph.
#include "analysis/latest_objects.h"
#include "base/units.h"
#include "commands/columns.h"
#include "commands/notes.h"
#include "tui/terminal.h"
#include "tui/views/branches.h"
#include "tui/views/flame.h"
#include "tui/views/site_detail.h"
#include "tui/views/types.h"

#include <string.h>

// The table has a row for each node of the tree but its root.
static const struct column columns[] = {
    COLUMN("holder", "HOLDER", COLUMN_ADDRESS),
    COLUMN("example", "EXAMPLE", COLUMN_ADDRESS),
    COLUMN("id", "SITE", COLUMN_ID), // as the site's panel takes it
    COLUMN("about", "ABOUT", COLUMN_TEXT),
};

struct builder {
    const struct holder_list *list;
    struct table *table;
    struct call_tree *tree;
};

static char *describe(const struct holder *row)
{
    scoped_free char *contents = holder_describe_contents(row);
    char *text = xasprintf("%s%s%s", row->name, row->type ? ": " : "", row->type ?: "");
    if (contents)
        text_append(&text, "\nholds %s", contents);
    if (row->guessed_bytes > 0)
        text_append(&text, "\n%s of it is guessed", format_size((double)row->guessed_bytes).text);
    for (size_t i = 0; i < HOLDER_SITES && row->sites[i].location; i++)
        text_append(&text, "\n%s allocated at %s", format_size((double)row->sites[i].bytes).text,
                    row->sites[i].location);
    if (row->path)
        text_append(&text, "\nvia %s", row->path);
    return text;
}

static bool matches(const struct holder_list *list, uint32_t index, const char *filter)
{
    for (uint32_t end = holder_list_end(list, index); index < end; index++)
        if (strcasestr(list->rows.items[index].name, filter))
            return true;
    return false;
}

static void add_node(struct builder *builder, uint32_t index, uint32_t parent)
{
    const struct holder *row = &builder->list->rows.items[index];
    struct call_node *above = &builder->tree->nodes[parent];
    uint32_t at = (uint32_t)builder->tree->count++;
    builder->tree->nodes[at] = (struct call_node){.name = table_copy_text(builder->table, row->name),
                                                  .id = (uint32_t)row->id,
                                                  .parent = parent,
                                                  .size = holder_list_end(builder->list, index) - index,
                                                  .depth = above->depth + 1,
                                                  .total_bytes = row->retained_bytes,
                                                  .own_bytes = row->retained_bytes};
    if (parent)
        above->own_bytes -= row->retained_bytes;
    else
        above->total_bytes += row->retained_bytes;
    scoped_free char *about = describe(row);
    TABLE_ROW(builder->table, NUMBER(row->id), NUMBER(row->example ? (int64_t)row->example : UNKNOWN),
              NUMBER(row->sites[0].location ? row->sites[0].site : UNKNOWN),
              TEXT(table_copy_text(builder->table, about)));
    for (uint32_t child = index + 1; child < index + builder->tree->nodes[at].size;
         child = holder_list_end(builder->list, child))
        add_node(builder, child, at);
}

// A reading that stops nothing is taken as the view opens; any other waits for a key.
static void *fetch(const struct fetch_context *context)
{
    const struct object_stats *latest = objects_latest(context->target);
    if (!latest->holders_generation && objects_holders_stop_nothing(context->target) &&
        !objects_renew_holders(context->target, (struct walk_terms){0}, context->err))
        return NULL;
    const struct holder_list *list = &latest->holders;
    struct call_tree *tree = xcalloc(1, sizeof *tree + (list->rows.count + 1) * sizeof *tree->nodes);
    tree->starts_folded = true;
    tree->nodes[tree->count++].name = "the heap in use";
    table_add_columns(context->table, columns, COUNT_OF(columns));
    for (uint32_t top = 0; top < list->rows.count; top = holder_list_end(list, top))
        if (!context->filter || matches(list, top, context->filter))
            add_node(&(struct builder){list, context->table, tree}, top, 0);
    tree->nodes[0].size = (uint32_t)tree->count;
    table_take_notes(context->table, &list->notes);
    if (latest->holders_generation)
        table_note(context->table, "as read at %s", format_time(list->time_ms).text);
    return tree;
}

static const union cell *selected(const struct draw_context *context)
{
    uint32_t id = branches_selected(context)->id;
    for (size_t row = 0; row < table_rows(context->table); row++)
        if (cell_at(context->table, table_row(context->table, row), "holder").number == id)
            return table_row(context->table, row);
    return NULL;
}

static const char NO_HOLDERS[] = "Press u to find the holders. It may pause the process.";

static void draw_tree(struct area area, const struct draw_context *context)
{
    if (!branches_say_if_empty(area, context, NO_HOLDERS))
        branches_draw(area, context, "HOLDS", "HOLDER");
}

static void draw_about(struct area area, const struct draw_context *context)
{
    area = draw_pane(area, "holder");
    scoped_free char *about =
        xstrdup(context->cells ? cell_at(context->table, context->cells, "about").text : "");
    enum style style = STYLE_STRONG;
    for (char *rest = about; rest && area.height > 0; style = STYLE_PLAIN) {
        const char *line = strsep(&rest, "\n");
        draw_paragraph(area_take_top(&area, MIN(area.height, paragraph_lines(line, area.width))), style,
                       line);
    }
}

static void draw_flame(struct area area, const struct draw_context *context)
{
    if (!branches_say_if_empty(area, context, NO_HOLDERS))
        flame_draw(area, context);
}

static char *take_holders(struct target *target, int key)
{
    (void)key;
    struct error err;
    return objects_renew_holders(target, (struct walk_terms){0}, &err) ? NULL
                                                                       : xstrdup(error_text(&err).text);
}

static const struct panel_kind example = {.title = "its largest object",
                                          .command = "object {example}",
                                          .identity = "field",
                                          .opens = &object_panel};
static const struct panel_kind path = {
    .title = "path from a root", .command = "roots {holder}", .identity = "id field", .opens = &object_panel};

#define TAKE_KEY                                                                          \
    {                                                                                     \
        .key = 'u', .label = "read", .help = "read the heap again; a JVM or Mono pauses", \
        .work = take_holders                                                              \
    }

static const struct view_key tree_keys[] = {
    BRANCH_KEYS,
    TAKE_KEY,
    {.key = 'l', .label = "line", .help = "the site that allocated most of it", .opens = &site_panel},
    {.key = 'o', .label = "object", .help = "its object that retains most", .opens = &example},
    {.key = 'R', .label = "path", .help = "a path from a root to that object", .opens = &path},
};

static const struct view_key flame_keys[] = {FLAME_KEYS, TAKE_KEY};

static const struct panel_kind tree = {
    .title = "holders",
    KEYS(tree_keys),
    .fetch = fetch,
    .draw_body = draw_tree,
    .draw_detail = draw_about,
    .selected = selected,
    BRANCH_STATE,
};

static const struct panel_kind flame = {
    .title = "flame graph",
    KEYS(flame_keys),
    .fetch = fetch,
    .draw_body = draw_flame,
    FLAME_STATE,
};

static bool applies(struct target *target)
{
    const struct object_source *source = objects_source(target, false);
    return objects_latest(target)->holders_generation ||
           (target_can(target, TARGET_ASKABLE) && source && source->read_graph);
}

static const struct view view = {
    .name = "Holders",
    .digit = 9,
    .help = "the variables that hold the heap's memory, and what is in them",
    .applies = applies,
    PANELS(&tree, &flame),
};
REGISTER(views, view);
