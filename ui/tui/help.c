// The help on `?`: a panel like any other, made from the descriptors of keys, views, columns and commands.
#include "tui/screen.h"

static const struct column columns[] = {
    {.key = "about", .title = "", .type = COLUMN_TEXT},
    {.key = "name", .title = "HELP", .type = COLUMN_TEXT},
    {.key = "help", .title = "", .type = COLUMN_TEXT},
};

// The rows come as words, three to a row: the screen's thread knows them, and the core makes tables.
static void *fetch(const struct fetch_context *fetch_context)
{
    table_add_columns(fetch_context->table, columns, COUNT_OF(columns));
    for (char *const *row = fetch_context->words; row < fetch_context->words + fetch_context->word_count;
         row += COUNT_OF(columns))
        TABLE_ROW(fetch_context->table, TEXT(row[0]), TEXT(row[1]), TEXT(row[2]));
    return NULL;
}

// Shows the selected row's help in full, since a narrow screen cuts it short in the table.
static void draw_meaning(struct area area, const struct draw_context *context)
{
    area_take_left(&area, 1);
    if (context->row)
        draw_paragraph(area, STYLE_STRONG, cell_at(context->table, context->row, "help").text);
}

static const struct panel_kind help = {.title = "help",
                                       .columns = "help about name",
                                       .fetch = fetch,
                                       .banner_lines = 2,
                                       .draw_banner = draw_meaning};

static void add(word_list *rows, const char *about, const char *name, const char *meaning)
{
    vec_push(rows, xstrdup(about));
    vec_push(rows, xstrdup(name));
    vec_push(rows, xstrdup(meaning ?: ""));
}

static void add_keys(word_list *rows, const struct panel *panel, void (*list_keys)(key_groups *groups))
{
    scoped_vec key_groups groups = {0};
    list_keys(&groups);
    if (panel && panel->kind->opens)
        add(rows, "key", "Enter", "open the selected row");
    vec_each (group, &groups)
        for (size_t i = 0; i < group->count; i++)
            if (group->keys[i].help)
                add(rows, "key", key_title(&group->keys[i]).text, group->keys[i].help);
    add(rows, "mouse", "click", "choose a tab or a row, or sort by a column");
}

void help_open(void (*list_keys)(key_groups *groups))
{
    const struct panel *panel = screen_panel();
    scoped_vec command_list commands = {0};
    word_list rows = {0};
    if (panel && panel->kind == &help) {
        screen_back();
        return;
    }
    add_keys(&rows, panel, list_keys);
    vec_each (tab, &screen.tabs)
        add(&rows, "view", tab->view->name, tab->view->help);
    for (size_t i = 0; panel && panel->listing && i < panel->listing->table.columns.count; i++) {
        const struct column *column = panel->listing->table.columns.items[i];
        if (column->help)
            add(&rows, "column", column->title, column->help);
    }
    if (screen.target)
        commands_list(&commands);
    vec_each (command, &commands)
        add(&rows, "command", (*command)->name, (*command)->help);
    screen_open(&help, &rows);
}
