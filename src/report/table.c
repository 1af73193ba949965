#include "report/table.h"

#include <assert.h>
#include <math.h>
#include <string.h>

static void drop_rows(struct table *table)
{
    if (table->packed && !table->is_copy) {
        packed_rows_deinit(table->packed);
        free(table->packed);
    }
    table->packed = NULL;
    vec_deinit(&table->packed_order);
    vec_deinit(&table->cells);
}

void table_deinit(struct table *table)
{
    vec_each (note, &table->notes)
        free(*note);
    vec_each (string, &table->strings)
        free(*string);
    vec_each (stack, &table->stacks) {
        stack_deinit(*stack);
        free(*stack);
    }
    vec_each (nested, &table->tables) {
        table_deinit(*nested);
        free(*nested);
    }
    drop_rows(table);
    vec_deinit(&table->columns);
    vec_deinit(&table->notes);
    vec_deinit(&table->summary);
    vec_deinit(&table->strings);
    vec_deinit(&table->stacks);
    vec_deinit(&table->tables);
    *table = (struct table){0};
}

void table_add_columns(struct table *table, const struct column *columns, size_t count)
{
    assert(!table_rows(table) && !table->packed);
    for (size_t i = 0; i < count; i++)
        vec_push(&table->columns, &columns[i]);
}

void table_pack(struct table *table)
{
    assert(!table_rows(table) && !table->packed);
    table->packed = xmalloc(sizeof *table->packed);
    *table->packed = (struct packed_rows){.width = table->columns.count};
}

struct table table_copy_rows(const struct table *source)
{
    struct table copy = {.report = source->report,
                         .pid = source->pid,
                         .time_ms = source->time_ms,
                         .estimated = source->estimated,
                         .incomplete = source->incomplete,
                         .full = source->full,
                         .packed = source->packed,
                         .is_copy = true};
    vec_each (column, &source->columns)
        vec_push(&copy.columns, *column);
    vec_each (cell, &source->cells)
        vec_push(&copy.cells, *cell);
    vec_each (index, &source->packed_order)
        vec_push(&copy.packed_order, *index);
    return copy;
}

int table_column(const struct table *table, const char *key)
{
    for (size_t i = 0; i < table->columns.count; i++)
        if (strcmp(table->columns.items[i]->key, key) == 0)
            return (int)i;
    return -1;
}

static bool has_value(const struct table *table, int column)
{
    bool is_text = table->columns.items[column]->type == COLUMN_TEXT;
    for (size_t row = 0; row < table_rows(table); row++) {
        union cell cell = table_cell(table, row, (size_t)column);
        if (is_text ? cell.text != NULL : cell.number && cell.number != UNKNOWN)
            return true;
    }
    return false;
}

bool table_shows(const struct table *table, const struct column *column)
{
    return column == table->order ||
           ((!column->detail || table->full) &&
            (!column->sparse || has_value(table, table_column(table, column->key))));
}

union cell cell_unknown(enum column_type type)
{
    return type < COLUMN_REAL   ? (union cell)NUMBER(UNKNOWN)
           : type < COLUMN_TEXT ? (union cell)REAL(NAN)
                                : (union cell)TEXT(NULL);
}

void table_add_row(struct table *table, const union cell *cells, size_t count)
{
    assert(count <= table->columns.count);
    for (size_t i = 0; i < table->columns.count; i++)
        vec_push(&table->cells, i < count ? cells[i] : cell_unknown(table->columns.items[i]->type));
    table->total_rows++;
    if (!table->packed)
        return;
    vec_push(&table->packed_order, (uint32_t)table->packed->count);
    packed_rows_add(table->packed, table->cells.items);
    table->cells.count = 0;
}

void table_read_row(const struct table *table, size_t row, union cell *cells)
{
    for (size_t i = 0; i < table->columns.count; i++)
        cells[i] = table_cell(table, row, i);
}

void table_keep_rows(struct table *table, const uint32_t *rows, size_t count, bool stay_packed)
{
    if (table->packed && stay_packed) {
        uint32_t *order = xreallocarray(NULL, count, sizeof *order);
        for (size_t i = 0; i < count; i++)
            order[i] = table->packed_order.items[rows[i]];
        free(table->packed_order.items);
        table->packed_order.items = order;
        table->packed_order.count = table->packed_order.capacity = count;
        return;
    }
    size_t width = table->columns.count;
    union cell *cells = xreallocarray(NULL, count * width, sizeof *cells);
    for (size_t i = 0; i < count; i++)
        table_read_row(table, rows[i], &cells[i * width]);
    drop_rows(table);
    table->cells.items = cells;
    table->cells.count = table->cells.capacity = count * width;
}

const char *table_text(struct table *table, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    return *vec_push(&table->strings, text);
}

const char *table_copy_text(struct table *table, const char *text)
{
    return text ? table_text(table, "%s", text) : NULL;
}

struct stack *table_stack(struct table *table)
{
    return *vec_push(&table->stacks, xcalloc(1, sizeof(struct stack)));
}

struct table *table_nested(struct table *table)
{
    return *vec_push(&table->tables, xcalloc(1, sizeof(struct table)));
}

void table_note(struct table *table, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    scoped_free char *text = xvasprintf(format, args);
    va_end(args);
    vec_each (note, &table->notes)
        if (strcmp(*note, text) == 0)
            return;
    vec_push(&table->notes, TAKE(text));
}

void table_merge(struct table *table, struct table *part)
{
    static const struct column pid = {.key = "pid", .title = "PID", .type = COLUMN_ID, .help = "the process"};
    if (!table->columns.count) {
        vec_push(&table->columns, &pid);
        vec_each (column, &part->columns)
            if (strcmp((*column)->key, pid.key) != 0)
                vec_push(&table->columns, *column);
        if (part->packed)
            table_pack(table);
    }
    scoped_free int *sources = xcalloc(table->columns.count, sizeof *sources);
    for (size_t i = 0; i < table->columns.count; i++)
        sources[i] = table_column(part, table->columns.items[i]->key);
    scoped_free union cell *cells = xcalloc(table->columns.count, sizeof *cells);
    for (size_t row = 0; row < table_rows(part); row++) {
        for (size_t i = 0; i < table->columns.count; i++)
            cells[i] = sources[i] >= 0 ? table_cell(part, row, (size_t)sources[i])
                       : i             ? cell_unknown(table->columns.items[i]->type)
                                       : (union cell)NUMBER(part->pid ?: UNKNOWN);
        table_add_row(table, cells, table->columns.count);
    }
    drop_rows(part);
    vec_each (note, &part->notes)
        table_note(table, "%s", *note);
    table->full |= part->full;
    table->estimated |= part->estimated;
    table->incomplete |= part->incomplete;
    *table_nested(table) = *part; // its cells point into it
    *part = (struct table){0};
}
