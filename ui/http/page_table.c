// A report's table in HTML.
#include "base/buffer.h"
#include "base/units.h"
#include "http/page.h"

#include <assert.h>
#include <string.h>

struct view {
    struct exchange *exchange;
    const struct table *table;
    const struct command *sortable;
    const bool *shown; // by column
    int frames;        // the column whose stack a location opens into, or -1
    int64_t largest;   // in the column that gives the order, if that is of bytes
};

static bool is_shown(const struct view *view, size_t index)
{
    return (int)index != view->frames && view->shown[index];
}

static const char *style_of(const struct column *column)
{
    return column->type < COLUMN_TEXT ? "number" : column->type == COLUMN_TEXT ? "text" : "code";
}

// Opens a link to this page with one parameter changed.
static void link_here(struct exchange *exchange, const char *changed, const char *value)
{
    static const char *const kept[] = {"q", "matching", "sort", "limit"};
    page_print(exchange, "<a href=\"?%u=%u", changed, value);
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (strcmp(kept[i], changed) != 0 && exchange_parameter(exchange, kept[i]))
            page_print(exchange, "&amp;%u=%u", kept[i], exchange_parameter(exchange, kept[i]));
    page_print(exchange, "%&\">");
}

static void write_heading(const struct view *view, const struct column *column)
{
    bool sorts = false;
    for (size_t i = 0; view->sortable && i < view->sortable->column_count; i++)
        sorts |= column == &view->sortable->columns[i] && column->type < COLUMN_FRAMES;
    page_print(view->exchange, "<th class=%t title=\"%t\">", style_of(column), column->help);
    if (sorts)
        link_here(view->exchange, "sort", column->key);
    page_print(view->exchange, sorts ? "%t</a>%t" : "%t%t", column->title,
               column == view->table->order ? " ▾" : "");
}

static void write_frames(struct exchange *exchange, struct stack *stack)
{
    page_print(exchange, "<ol>");
    vec_each (frame, stack_frames(stack)) {
        scoped_free char *text = frame_describe(frame);
        page_print(exchange, "<li>%t%t", text, frame->inlined ? " [inlined]" : "");
    }
    page_print(exchange, "</ol>");
}

static void write_value(const struct view *view, const union cell *cells, size_t index)
{
    struct exchange *exchange = view->exchange;
    const struct column *column = view->table->columns.items[index];
    union cell cell = cells[index];
    bool known = cell_is_known(column->type, cell);
    if (known && column->type == COLUMN_TABLE) {
        page_table(exchange, cell.table, NULL);
        return;
    }
    if (known && column->type == COLUMN_FRAMES) {
        write_frames(exchange, cell.stack);
        return;
    }
    scoped_free char *text = cell_format(column->type, cell);
    if (column->type == COLUMN_LOCATION && view->frames >= 0 && cells[view->frames].stack) {
        page_print(exchange, "<details><summary>%t</summary>", text);
        write_frames(exchange, cells[view->frames].stack);
        page_print(exchange, "</details>");
    } else if (known && view->frames >= 0 && exchange->target && strcmp(column->key, "id") == 0) {
        page_print(exchange, "<a href=\"/%d/site/%u%?\">%t</a>", exchange->target->snapshot.pid, text, text);
    } else if (known && !exchange->target && strcmp(column->key, "pid") == 0) {
        page_print(exchange, "<a href=\"/%u/%?\">%t</a>", text, text);
    } else {
        page_print(exchange, known && !strcmp(column->key, "verdict") ? "<span class=\"%t\">%t</span>" : "%t",
                   text, text);
    }
}

static void write_row(const struct view *view, const union cell *cells)
{
    page_print(view->exchange, "\n<tr>");
    for (size_t i = 0; i < view->table->columns.count; i++) {
        const struct column *column = view->table->columns.items[i];
        if (!is_shown(view, i))
            continue;
        assert(column);
        if (column == view->table->order && view->largest > 0 && cells[i].number > 0)
            page_print(view->exchange, "<td class=\"number bar\" style=\"--share:%d%%\">",
                       (int)(100.0 * (double)cells[i].number / (double)view->largest));
        else
            page_print(view->exchange, "<td class=%t>", style_of(column));
        write_value(view, cells, i);
    }
}

static void write_grid(struct view *view)
{
    const struct table *table = view->table;
    int order =
        table->order && table->order->type == COLUMN_BYTES ? table_column(table, table->order->key) : -1;
    for (size_t row = 0; order >= 0 && row < table_rows(table); row++)
        view->largest = MAX(view->largest, table_row(table, row)[order].number);
    vec_each (column, &table->columns)
        if ((*column)->type == COLUMN_LOCATION)
            view->frames = table_column(table, "frames");
    page_print(view->exchange, "<table>\n<tr>");
    for (size_t i = 0; i < table->columns.count; i++)
        if (is_shown(view, i))
            write_heading(view, table->columns.items[i]);
    for (size_t row = 0; row < table_rows(table); row++)
        write_row(view, table_row(table, row));
    page_print(view->exchange, "\n</table>\n");
}

static void write_record(const struct view *view)
{
    page_print(view->exchange, "<table class=record>");
    for (size_t i = 0; i < view->table->columns.count; i++) {
        const struct column *column = view->table->columns.items[i];
        page_print(view->exchange, "\n<tr><th title=\"%t\">%t<td class=code>", column->help, column->title);
        write_value(view, table_row(view->table, 0), i);
    }
    page_print(view->exchange, "\n</table>\n");
}

static void write_prose(struct exchange *exchange, const struct table *table)
{
    struct table whole = *table;
    struct buffer buffer;
    whole.full = true;
    table->write_prose(buffer_open(&buffer), &whole);
    scoped_free char *text = buffer_finish(&buffer);
    page_print(exchange, "<pre>");
    for (char *rest = text; rest && *rest;)
        page_print(exchange, "%t\n", strsep(&rest, "\n"));
    page_print(exchange, "</pre>\n");
}

void page_table(struct exchange *exchange, const struct table *table, const struct command *sortable)
{
    scoped_free bool *shown = xcalloc(table->columns.count, sizeof *shown);
    for (size_t i = 0; i < table->columns.count; i++)
        shown[i] = table_shows(table, table->columns.items[i]);
    struct view view = {
        .exchange = exchange, .table = table, .sortable = sortable, .shown = shown, .frames = -1};
    if (table->write_prose)
        write_prose(exchange, table);
    else if (table->record && table_rows(table) == 1)
        write_record(&view);
    else
        write_grid(&view);
    if (table->total_rows > table_rows(table)) {
        page_print(exchange, "<p class=faint>%t more ",
                   format_count((int64_t)(table->total_rows - table_rows(table))).text);
        if (sortable)
            link_here(exchange, "limit", "all");
        page_print(exchange, sortable ? "show all</a></p>\n" : "</p>\n");
    }
    vec_each (note, &table->notes)
        page_print(exchange, "<p class=note>%t</p>\n", *note);
}
