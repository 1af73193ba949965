#include "export/writers.h"

#include <inttypes.h>
#include <string.h>

// A spreadsheet would run text that starts like a formula; an apostrophe keeps it text.
static void write_quoted(FILE *out, const char *text)
{
    bool formula = *text && strchr("=+-@", text[strspn(text, " ")]) && text[strspn(text, " ")];
    bool quoted = formula || strpbrk(text, "\",;");
    fputs(!quoted ? "" : formula ? "\"'" : "\"", out);
    for (; *text; text++)
        fprintf(out, *text == '"' ? "\"\"" : "%c", *text);
    fputs(quoted ? "\"" : "", out);
}

static void write_cell(FILE *out, enum column_type type, union cell cell)
{
    if (!cell_is_known(type, cell))
        return;
    if (type == COLUMN_BOOL) {
        fputs(cell.number ? "true" : "false", out);
    } else if (type < COLUMN_ADDRESS) {
        fprintf(out, "%" PRId64, cell.number);
    } else if (type >= COLUMN_REAL && type < COLUMN_TEXT) {
        fprintf(out, "%.3f", cell.real);
    } else {
        scoped_free char *text = cell_format(type, cell);
        write_quoted(out, text);
    }
}

void write_csv_rows(FILE *out, const struct table *table)
{
    size_t count = table->columns.count;
    for (size_t row = 0; row < table_rows(table); row++) {
        for (size_t i = 0; i < count; i++) {
            write_cell(out, table->columns.items[i]->type, table_row(table, row)[i]);
            fputc(i + 1 == count ? '\n' : ',', out);
        }
    }
}

void write_csv(FILE *out, const struct table *table)
{
    if (table->silent)
        return;
    for (size_t i = 0; i < table->columns.count; i++)
        fprintf(out, "%s%c", table->columns.items[i]->key, i + 1 == table->columns.count ? '\n' : ',');
    write_csv_rows(out, table);
}
