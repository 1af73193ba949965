// What every command answers with: rows of typed cells, and notes. Unknown is not zero.
#pragma once

#include "base/packed.h"
#include "inspection/snapshot.h"
#include <stdio.h>

enum column_type {
    // in `cell.number`, where UNKNOWN is unknown
    COLUMN_ID, // printed as it is: a pid, a site
    COLUMN_COUNT,
    COLUMN_BYTES,
    COLUMN_CHANGE, // bytes, with a sign
    COLUMN_ADDRESS,
    COLUMN_TIME, // milliseconds since 1970
    COLUMN_BOOL,
    // in `cell.real`, where NAN is unknown
    COLUMN_REAL,
    COLUMN_MS,
    COLUMN_RATE, // bytes a second
    COLUMN_PERCENT,
    // in a pointer, where NULL is unknown
    COLUMN_TEXT,     // `cell.text`, untrusted
    COLUMN_LOCATION, // `cell.stack`, named only if it is shown
    COLUMN_FRAMES,   // `cell.stack`
    COLUMN_TABLE,    // `cell.table`
};

struct column {
    const char *key;   // in JSON and CSV
    const char *title; // on a screen
    const char *help;
    const char *words; // other words that sort by it, separated by spaces
    enum column_type type;
    bool detail; // as text, shown only with `full` or when it gives the order
    bool sparse; // as text, shown only if some row has a value, and for a number one other than 0
    bool groups; // a number; the first few rows that have the same one are kept together
};

// Whether it sorts upwards unless reversed. Amounts sort downwards.
static inline bool column_rises(enum column_type type)
{
    return type == COLUMN_ID || type == COLUMN_ADDRESS || type == COLUMN_TIME || type >= COLUMN_TEXT;
}

union cell {
    int64_t number;
    double real;
    const char *text;
    struct stack *stack;
    struct table *table;
};

#define NUMBER(value)              \
    {                              \
        .number = (int64_t)(value) \
    }
#define REAL(value)     \
    {                   \
        .real = (value) \
    }
#define TEXT(value)     \
    {                   \
        .text = (value) \
    }
#define STACK(value)     \
    {                    \
        .stack = (value) \
    }

struct table {
    const char *report;
    pid_t pid;
    int64_t time_ms;
    bool estimated, incomplete;
    bool record;                // as text, a line for each column: for a report of one row
    bool full;                  // the user wants every column, and nothing cut short
    bool silent;                // only JSON prints it
    const struct column *order; // what it was sorted by, or NULL

    VEC(const struct column *) columns;
    VEC(union cell) cells; // row after row
    // After table_pack(), in their place: the rows as they were added, and the index there of each of its
    // own.
    struct packed_rows *packed;
    VEC(uint32_t) packed_order;
    bool is_copy;      // `packed` is another table's
    size_t total_rows; // before it was cut to the number asked for
    VEC(char *) notes;
    // For a report that reads better as prose: its sentences that are no row's, and what writes it as text.
    VEC(const char *) summary;
    void (*write_prose)(FILE *out, const struct table *table);

    VEC(char *) strings;
    VEC(struct stack *) stacks;
    VEC(struct table *) tables;
};

// Safe on a zero-initialised table.
void table_deinit(struct table *table);
#define scoped_table SCOPED(table_deinit)

// Appends columns, before any row. The descriptors must outlive the table.
void table_add_columns(struct table *table, const struct column *columns, size_t count);
// For a table that may get very long, after its columns: its rows take a fraction of the memory. Until
// query_apply() has unpacked those that it keeps, table_row() is not for it. Text in its cells must last as
// long as it does.
void table_pack(struct table *table);
// A table with the same columns and rows, to be sorted or filtered apart. It must not outlive `source`.
struct table table_copy_rows(const struct table *source);
// The index of the column with this key, or -1.
int table_column(const struct table *table, const char *key);

// Appends a row; the cells that are not given are unknown.
void table_add_row(struct table *table, const union cell *cells, size_t count);
#define TABLE_ROW(table, ...)                               \
    table_add_row(table, (const union cell[]){__VA_ARGS__}, \
                  sizeof((const union cell[]){__VA_ARGS__}) / sizeof(union cell))

static inline size_t table_rows(const struct table *table)
{
    return table->packed          ? table->packed_order.count
           : table->columns.count ? table->cells.count / table->columns.count
                                  : 0;
}

static inline union cell *table_row(const struct table *table, size_t row)
{
    return &table->cells.items[row * table->columns.count];
}

// These two read a packed table too.
static inline union cell table_cell(const struct table *table, size_t row, size_t column)
{
    return table->packed
               ? (union cell)NUMBER(packed_rows_word(table->packed, table->packed_order.items[row], column))
               : table_row(table, row)[column];
}

void table_read_row(const struct table *table, size_t row, union cell *cells);
// Keeps these rows, in this order.
void table_keep_rows(struct table *table, const uint32_t *rows, size_t count, bool stay_packed);

// Whether people see the column; CSV and JSON have them all.
bool table_shows(const struct table *table, const struct column *column);

// Things that live as long as the table. A cell may also point at anything that outlives it.
const char *table_text(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
const char *table_copy_text(struct table *table, const char *text); // NULL stays NULL
struct stack *table_stack(struct table *table);
struct table *table_nested(struct table *table);

// A note that is there already is not added again.
void table_note(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Moves the rows and notes of `part` into `table`, behind a first column "pid". Columns are matched by key.
void table_merge(struct table *table, struct table *part);

bool cell_is_known(enum column_type type, union cell cell);
union cell cell_unknown(enum column_type type);
// A new string for people to read, safe on a terminal: "62.1M", "508,211", "-" for unknown.
char *cell_format(enum column_type type, union cell cell);
