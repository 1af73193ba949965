#include "base/text.h"
#include "base/templates.h"
#include "base/units.h"
#include "export/writers.h"
#include "report/labels.h"
#include "symbols/jvm_frames.h"

#include <string.h>

#define CELL_COLUMNS_MAX 100 // unless `full`

static void write_grid(FILE *out, const struct table *table, int indent);

// Whether `column` takes lines of its own, below its row.
static bool is_block(const struct column *column)
{
    return column->type == COLUMN_FRAMES || column->type == COLUMN_TABLE;
}

// Takes `whole` over.
static char *cut_to_fit(const struct table *table, char *whole)
{
    scoped_free char *given = whole;
    scoped_free char *text = table->full ? TAKE(given) : templates_fit(given, CELL_COLUMNS_MAX);
    if (table->full || text_width(text) <= CELL_COLUMNS_MAX)
        return TAKE(text);
    // The end of a location, its file and line, says the most.
    size_t head = text_fit(text, CELL_COLUMNS_MAX / 2),
           tail = text_fit(text, text_width(text) - CELL_COLUMNS_MAX / 2 + 3);
    return xasprintf("%.*s...%s", (int)head, text, text + tail);
}

static void write_block(FILE *out, const struct table *table, const struct column *column, union cell cell,
                        int indent)
{
    if (column->type == COLUMN_TABLE && cell.table) {
        write_grid(out, cell.table, indent);
    } else if (column->type == COLUMN_FRAMES && cell.stack) {
        stack_borrow(cell.stack);
        vec_each (frame, stack_frames(cell.stack)) {
            scoped_free char *raw = frame_describe(frame);
            if (frame->script && frame->file && frame->function &&
                !is_jvm_frame(frame->function, frame->file))
                text_append(&raw, " in %s", frame->function);
            scoped_free char *shorter = table->full ? NULL : templates_drop(raw, 0);
            scoped_free char *text = text_printable(shorter ?: raw);
            fprintf(out, "%*s%s%s\n", indent, "", text, frame->inlined ? " [inlined]" : "");
        }
    }
}

static void write_line(FILE *out, const struct table *table, char *const *texts, const size_t *widths,
                       int indent)
{
    int owed = indent; // spaces, which are written only if something follows them
    for (size_t i = 0; i < table->columns.count; i++) {
        if (!texts[i])
            continue;
        int padding = (int)(widths[i] - text_width(texts[i]));
        bool left = table->columns.items[i]->type >= COLUMN_TEXT;
        fprintf(out, "%*s%s", owed + (left ? 0 : padding), "", texts[i]);
        owed = 2 + (left ? padding : 0);
    }
    fputc('\n', out);
}

static void write_grid(FILE *out, const struct table *table, int indent)
{
    size_t count = table->columns.count, lines = table_rows(table) + 1;
    scoped_free char **texts = xcalloc(lines * count, sizeof *texts);
    scoped_free size_t *widths = xcalloc(count, sizeof *widths);
    scoped_free bool *shown = xcalloc(count, sizeof *shown);
    scoped_free label_list *labels = xcalloc(count, sizeof *labels);
    for (size_t i = 0; i < count; i++) {
        shown[i] = table_shows(table, table->columns.items[i]);
        if (shown[i] && table->columns.items[i]->type == COLUMN_LOCATION)
            labels_of_column(&labels[i], table, i, 0, lines - 1);
    }
    for (size_t i = 0; i < lines * count; i++) {
        const struct column *column = table->columns.items[i % count];
        if (!shown[i % count] || is_block(column))
            continue;
        texts[i] = i < count
                       ? xstrdup(column->title)
                       : cut_to_fit(table, column->type == COLUMN_LOCATION
                                               ? xstrdup(labels[i % count].items[i / count - 1])
                                               : cell_format(column->type, table->cells.items[i - count]));
        widths[i % count] = MAX(widths[i % count], text_width(texts[i]));
    }
    for (size_t i = 0; i < count; i++)
        labels_deinit(&labels[i]);
    for (size_t line = 0; line < lines; line++) {
        write_line(out, table, texts + line * count, widths, indent);
        for (size_t i = 0; i < count; i++) {
            free(texts[line * count + i]);
            if (line && shown[i])
                write_block(out, table, table->columns.items[i], table_row(table, line - 1)[i], indent + 8);
        }
    }
}

static void write_record(FILE *out, const struct table *table)
{
    int width = 0;
    vec_each (column, &table->columns)
        width = MAX(width, (int)strlen((*column)->title));
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct column *column = table->columns.items[i];
        union cell cell = table_row(table, 0)[i];
        if (!table_shows(table, column))
            continue;
        scoped_free char *text = is_block(column) ? NULL : cut_to_fit(table, cell_format(column->type, cell));
        if (text)
            fprintf(out, "%-*s  %s\n", width, column->title, text);
        else if (cell_is_known(column->type, cell))
            fprintf(out, "%s\n", column->title);
        write_block(out, table, column, cell, 4);
    }
}

void write_text(FILE *out, const struct table *table)
{
    if (table->silent)
        return;
    if (table->write_prose) {
        table->write_prose(out, table);
        return;
    }
    if (table->record && table_rows(table) == 1)
        write_record(out, table);
    else
        write_grid(out, table, 0);
    if (table->total_rows > table_rows(table))
        fprintf(out, "(%s more; `all` shows them)\n",
                format_count((int64_t)(table->total_rows - table_rows(table))).text);
}
