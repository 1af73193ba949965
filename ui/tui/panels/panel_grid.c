// A panel's table: which columns fit, and their rows.
#include "tui/panels/panel.h"

#include "base/text.h"

#include <string.h>

#define GAP 2
#define TEXT_WANTED 28 // text gets this much before less wanted columns get anything
#define SPARK_RANK 4   // how many columns are wanted more than the sparkline
#define WIDE_SCREEN 120

typedef VEC(struct panel_column *) column_list;

static const struct column spark_column = {.key = "", .title = "TREND", .type = COLUMN_REAL};

static const struct column *column_of(const struct panel *panel, const struct panel_column *column)
{
    return column->index == SPARK_COLUMN ? &spark_column : panel->listing->table.columns.items[column->index];
}

static bool is_text(const struct panel *panel, const struct panel_column *column)
{
    return column_of(panel, column)->type >= COLUMN_TEXT;
}

static const struct column *order_of(const struct panel *panel)
{
    return panel->order ?: panel->listing->table.order;
}

static void want(struct panel *panel, int index)
{
    vec_each (column, &panel->columns)
        if (column->index == index)
            return;
    vec_push(&panel->columns, (struct panel_column){.index = index});
}

static void want_named_columns(struct panel *panel)
{
    scoped_words word_list keys = {0};
    words_split(panel->kind->columns, &keys, ERROR_LOGGED);
    vec_each (key, &keys) {
        int index = table_column(&panel->listing->table, *key);
        if (panel->kind->spark && panel->columns.count == SPARK_RANK)
            want(panel, SPARK_COLUMN);
        const struct column *column = index < 0 ? NULL : panel->listing->table.columns.items[index];
        if (column && (!column->sparse || table_shows(&panel->listing->table, column)))
            want(panel, index);
    }
}

static void want_usual_columns(struct panel *panel)
{
    const struct table *table = &panel->listing->table;
    int last_text = -1;
    for (int i = 0; i < (int)table->columns.count; i++) {
        const struct column *column = table->columns.items[i];
        if (!column->detail && (column->type == COLUMN_TEXT || column->type == COLUMN_LOCATION))
            last_text = i;
    }
    if (last_text >= 0)
        want(panel, last_text);
    for (int i = 0; i < (int)table->columns.count; i++) {
        const struct column *column = table->columns.items[i];
        if (column->type < COLUMN_FRAMES && table_shows(table, column))
            want(panel, i);
    }
}

static void choose_columns(struct panel *panel)
{
    if (panel->columns.count)
        return;
    (panel->kind->columns ? want_named_columns : want_usual_columns)(panel);
    if (panel->kind->spark)
        want(panel, SPARK_COLUMN);
}

// From left to right: numbers, with the sparkline after a rate if there is one; text; the most wanted text.
static void line_up(struct panel *panel, column_list *list)
{
    struct panel_column *spark = NULL, *main_text = NULL;
    vec_each (column, &panel->columns) {
        spark = column->index == SPARK_COLUMN ? column : spark;
        main_text = main_text ?: is_text(panel, column) ? column : NULL;
    }
    vec_each (column, &panel->columns) {
        if (column->index != SPARK_COLUMN && !is_text(panel, column))
            vec_push(list, column);
        if (spark && column_of(panel, column)->type == COLUMN_RATE)
            vec_push(list, TAKE(spark));
    }
    if (spark)
        vec_push(list, spark);
    vec_each (column, &panel->columns)
        if (column != main_text && is_text(panel, column))
            vec_push(list, column);
    if (main_text)
        vec_push(list, main_text);
}

static char *cell_text(const struct panel *panel, const struct panel_column *column, size_t row)
{
    enum column_type type = column_of(panel, column)->type;
    if (type > COLUMN_TEXT && !map_get(&panel->listing->ready, row))
        return xstrdup(glyph("…", "..."));
    if (type == COLUMN_LOCATION && column->labels.count)
        return xstrdup(column->labels.items[row - panel->place.top]);
    return cell_format(type, table_cell(&panel->listing->table, row, (size_t)column->index));
}

// Among the rows in view whose stacks are named.
static void make_labels(const struct panel *panel, struct panel_column *column, size_t end)
{
    scoped_vec VEC(struct stack *) stacks = {0};
    for (size_t row = panel->place.top; row < end; row++)
        vec_push(&stacks, map_get(&panel->listing->ready, row)
                              ? table_cell(&panel->listing->table, row, (size_t)column->index).stack
                              : NULL);
    labels_make(&column->labels, stacks.items, stacks.count, panel->listing->table.full);
}

static void measure(struct panel *panel, struct panel_column *column, size_t end, int screen_width)
{
    if (column->index == SPARK_COLUMN) {
        column->width = screen_width >= WIDE_SCREEN ? SPARK_POINTS : SPARK_POINTS / 2;
        return;
    }
    column->width = MAX(column->width, (int)strlen(column_of(panel, column)->title) + 1);
    for (size_t row = panel->place.top; row < end; row++) {
        scoped_free char *text = cell_text(panel, column, row);
        column->width = MAX(column->width, (int)text_width(text));
    }
}

// A rate is unknown only at first.
static bool is_blank(const struct panel *panel, const struct panel_column *column)
{
    const struct table *table = &panel->listing->table;
    enum column_type type = column_of(panel, column)->type;
    if (column->index == SPARK_COLUMN || (type == COLUMN_RATE && panel->kind->spark) || !table_rows(table))
        return false;
    for (size_t row = 0; row < table_rows(table); row++)
        if (cell_is_known(type, table_cell(table, row, (size_t)column->index)))
            return false;
    return true;
}

static bool grant(const struct panel *panel, struct panel_column *column, int *room)
{
    int width =
        is_text(panel, column) ? MIN(column->width, MIN(TEXT_WANTED, MAX(10, *room - GAP))) : column->width;
    if (column->shown_width || width + GAP > *room)
        return column->shown_width;
    column->shown_width = width;
    *room -= width + GAP;
    return true;
}

static void share_room(struct panel *panel, size_t end, int width)
{
    int room = width + GAP - 1;
    vec_each (column, &panel->columns) {
        measure(panel, column, end, width);
        column->shown_width = 0;
        if (column_of(panel, column) == order_of(panel))
            grant(panel, column, &room);
    }
    vec_each (column, &panel->columns)
        if (!is_blank(panel, column) && !grant(panel, column, &room))
            break;
    vec_each (column, &panel->columns) {
        int more = column->shown_width ? MIN(room, column->width - column->shown_width) : 0;
        column->shown_width += more;
        room -= more;
    }
}

static void draw_heading(struct panel *panel, const column_list *list, struct pen pen)
{
    pen_repeat(&pen, STYLE_HEADING, 1, " ");
    vec_each (entry, list) {
        struct panel_column *shown = *entry;
        const struct column *column = column_of(panel, shown);
        if (!shown->shown_width)
            continue;
        const char *arrow = column_rises(column->type) != panel->reversed ? glyph("▲", "^") : glyph("▼", "v");
        scoped_free char *title = xasprintf("%s%s", column->title, column == order_of(panel) ? arrow : "");
        shown->left = pen.column;
        (is_text(panel, shown) || column == &spark_column ? pen_left : pen_right)(&pen, STYLE_HEADING,
                                                                                  shown->shown_width, title);
        pen_repeat(&pen, STYLE_HEADING, GAP, " ");
    }
    pen_repeat(&pen, STYLE_HEADING, pen_room(&pen), " ");
}

static enum style style_of(enum column_type type, const char *text)
{
    if (strcmp(text, "-") == 0 || strcmp(text, "0") == 0)
        return STYLE_FAINT;
    if (type == COLUMN_RATE || type == COLUMN_CHANGE)
        return *text == '+' ? STYLE_WARN : STYLE_GOOD;
    return type == COLUMN_TEXT && strcmp(text, "growing") == 0 ? STYLE_BAD : STYLE_PLAIN;
}

static void draw_cell(const struct panel *panel, const struct panel_column *column, size_t row,
                      struct pen *pen)
{
    if (column->index == SPARK_COLUMN) {
        const struct spark *spark = map_get(&panel->listing->ready, row) ?: &(struct spark){0};
        pen_spark(pen, STYLE_ACCENT, column->shown_width, spark->values, spark->count);
        return;
    }
    scoped_free char *text = cell_text(panel, column, row);
    // What tells a location from its neighbours gives way before the location does.
    const char *extra = column->labels.count ? strstr(text, " <") ?: strstr(text, " > ") : NULL;
    if (extra && text_width(text) > (size_t)column->shown_width)
        text[MAX((size_t)(extra - text), text_fit(text, (size_t)column->shown_width))] = '\0';
    (is_text(panel, column) ? pen_left : pen_right)(pen, style_of(column_of(panel, column)->type, text),
                                                    column->shown_width, text);
}

static void draw_row(const struct panel *panel, const column_list *list, size_t row, struct pen pen)
{
    pen.selected = row == panel->place.selected;
    pen_print(&pen, STYLE_PLAIN, "%s", pen.selected ? ">" : " ");
    vec_each (column, list) {
        if ((*column)->shown_width) {
            draw_cell(panel, *column, row, &pen);
            pen_repeat(&pen, STYLE_PLAIN, GAP, " ");
        }
    }
    pen_repeat(&pen, STYLE_PLAIN, pen_room(&pen), " ");
}

void panel_draw_grid(struct panel *panel, struct area area)
{
    scoped_vec column_list list = {0};
    panel->place.height = (size_t)MAX(1, area.height - 1);
    place_settle(&panel->place, panel_rows(panel));
    size_t top = panel->place.top, end = MIN(panel_rows(panel), top + panel->place.height);
    choose_columns(panel);
    vec_each (column, &panel->columns)
        if (column_of(panel, column)->type == COLUMN_LOCATION)
            make_labels(panel, column, end);
    share_room(panel, end, area.width);
    line_up(panel, &list);
    draw_heading(panel, &list, pen_at(area, 0));
    for (size_t row = top; row < end; row++)
        draw_row(panel, &list, row, pen_at(area, 1 + (int)(row - top)));
    vec_each (column, &panel->columns)
        labels_deinit(&column->labels);
}

static bool is_sortable(const struct panel *panel, const struct panel_column *column)
{
    return column->index != SPARK_COLUMN && column_of(panel, column)->type < COLUMN_FRAMES;
}

void panel_sort_step(struct panel *panel, int step)
{
    scoped_vec column_list list = {0};
    scoped_vec VEC(const struct column *) choices = {0};
    line_up(panel, &list);
    int at = step > 0 ? -1 : 0;
    vec_each (column, &list) {
        at = column_of(panel, *column) == order_of(panel) ? (int)choices.count : at;
        if (is_sortable(panel, *column))
            vec_push(&choices, column_of(panel, *column));
    }
    if (choices.count)
        panel_sort(panel, choices.items[(at + step + (int)choices.count) % (int)choices.count],
                   !step && !panel->reversed);
}

void panel_sort_at(struct panel *panel, int screen_column)
{
    vec_each (column, &panel->columns)
        if (screen_column >= column->left && screen_column < column->left + column->shown_width &&
            is_sortable(panel, column))
            panel_sort(panel, column_of(panel, column),
                       column_of(panel, column) == order_of(panel) && !panel->reversed);
}
