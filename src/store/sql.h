// SQLite, with prepared statements kept and the first failure remembered, so that callers check once.
#pragma once

#include "base/map.h"
#include "base/memory.h"

#include <sqlite3.h>
#include <stdbool.h>

struct sql {
    sqlite3 *db;
    struct map statements; // by the address of their text
    int failure;           // SQLITE_OK until something fails; after that nothing runs
    char reason[160];
};

// Call sql_close() even on failure.
bool sql_open(struct sql *sql, const char *uri, int flags);
void sql_close(struct sql *sql);
// Runs any number of statements.
bool sql_script(struct sql *sql, const char *text);

// A parameter. UNKNOWN and NULL are both SQL's NULL.
struct sql_value {
    enum {
        VALUE_NUMBER,
        VALUE_TEXT,
        VALUE_BLOB
    } kind;
    int64_t number; // or a blob's size
    const void *bytes;
};

#define SQL_NUMBER(value) ((struct sql_value){.kind = VALUE_NUMBER, .number = (int64_t)(value)})
#define SQL_TEXT(text) ((struct sql_value){.kind = VALUE_TEXT, .bytes = (text)})
#define SQL_BLOB(vec) ((struct sql_value){VALUE_BLOB, (int64_t)(vec)->count, (vec)->items})

// `text` is a literal. The values must last until the last row has been read. NULL after a failure.
sqlite3_stmt *sql_query(struct sql *sql, const char *text, const struct sql_value *values, size_t count);
// False at the end, or after a failure.
bool sql_next(struct sql *sql, sqlite3_stmt *query);
// Runs an INSERT, and gives the new row's id.
int64_t sql_insert(struct sql *sql, const char *text, const struct sql_value *values, size_t count);
#define SQL_INSERT(sql, text, ...)                                 \
    sql_insert(sql, text, (const struct sql_value[]){__VA_ARGS__}, \
               sizeof((const struct sql_value[]){__VA_ARGS__}) / sizeof(struct sql_value))

// Writes over a zeroblob() of that size. In a table's last column, SQLite then needs no copy of the bytes.
void sql_fill_blob(struct sql *sql, const char *table, const char *column, int64_t id, struct sql_value blob);

bool sql_has_table(struct sql *sql, const char *name);
bool sql_has_column(struct sql *sql, const char *table, const char *name);

// A column of the current row: UNKNOWN, or NULL, if it is NULL.
int64_t sql_number(sqlite3_stmt *query, int column);
const char *sql_text(sqlite3_stmt *query, int column);
