#include "store/sql.h"

#include "inspection/snapshot.h"

#include <string.h>

#define BUSY_TIMEOUT_MS 2000

static bool check(struct sql *sql, int code)
{
    if (code != SQLITE_OK && !sql->failure) {
        int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(sql->db) : 0;
        sql->failure = code;
        snprintf(sql->reason, sizeof sql->reason, "%s", cause ? strerror(cause) : sqlite3_errmsg(sql->db));
    }
    return !sql->failure;
}

bool sql_open(struct sql *sql, const char *uri, int flags)
{
    *sql = (struct sql){0};
    return check(sql, sqlite3_open_v2(uri, &sql->db, flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL)) &&
           check(sql, sqlite3_busy_timeout(sql->db, BUSY_TIMEOUT_MS));
}

void sql_close(struct sql *sql)
{
    map_each (entry, &sql->statements)
        sqlite3_finalize(entry->value);
    map_deinit(&sql->statements);
    sqlite3_close(TAKE(sql->db));
}

bool sql_script(struct sql *sql, const char *text)
{
    return !sql->failure && check(sql, sqlite3_exec(sql->db, text, NULL, NULL, NULL));
}

static int bind(sqlite3_stmt *query, int index, const struct sql_value *value)
{
    if (value->kind == VALUE_TEXT)
        return sqlite3_bind_text(query, index, value->bytes, -1, SQLITE_STATIC);
    if (value->kind == VALUE_BLOB)
        return sqlite3_bind_blob64(query, index, value->bytes, (uint64_t)value->number, SQLITE_STATIC);
    return value->number == UNKNOWN ? sqlite3_bind_null(query, index)
                                    : sqlite3_bind_int64(query, index, value->number);
}

sqlite3_stmt *sql_query(struct sql *sql, const char *text, const struct sql_value *values, size_t count)
{
    sqlite3_stmt *query = map_get(&sql->statements, (uintptr_t)text);
    if (sql->failure || (!query && !check(sql, sqlite3_prepare_v2(sql->db, text, -1, &query, NULL))))
        return NULL;
    map_put(&sql->statements, (uintptr_t)text, query);
    sqlite3_reset(query);
    for (size_t i = 0; i < count; i++)
        check(sql, bind(query, (int)i + 1, &values[i]));
    return sql->failure ? NULL : query;
}

bool sql_next(struct sql *sql, sqlite3_stmt *query)
{
    int code = sql->failure ? SQLITE_DONE : sqlite3_step(query);
    if (code != SQLITE_ROW && code != SQLITE_DONE)
        check(sql, code);
    return code == SQLITE_ROW;
}

int64_t sql_insert(struct sql *sql, const char *text, const struct sql_value *values, size_t count)
{
    sql_next(sql, sql_query(sql, text, values, count));
    return sqlite3_last_insert_rowid(sql->db);
}

void sql_fill_blob(struct sql *sql, const char *table, const char *column, int64_t id, struct sql_value blob)
{
    sqlite3_blob *handle = NULL;
    if (sql->failure || !blob.number ||
        !check(sql, sqlite3_blob_open(sql->db, "main", table, column, id, true, &handle)))
        return;
    check(sql, sqlite3_blob_write(handle, blob.bytes, (int)blob.number, 0));
    check(sql, sqlite3_blob_close(handle));
}

int64_t sql_number(sqlite3_stmt *query, int column)
{
    return sqlite3_column_type(query, column) == SQLITE_NULL ? UNKNOWN : sqlite3_column_int64(query, column);
}

const char *sql_text(sqlite3_stmt *query, int column)
{
    return (const char *)sqlite3_column_text(query, column);
}

static bool has_row(struct sql *sql, sqlite3_stmt *query)
{
    bool found = sql_next(sql, query);
    sqlite3_reset(query);
    return found;
}

bool sql_has_table(struct sql *sql, const char *name)
{
    return has_row(sql, sql_query(sql, "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?",
                                  &SQL_TEXT(name), 1));
}

bool sql_has_column(struct sql *sql, const char *table, const char *name)
{
    return has_row(sql, sql_query(sql, "SELECT 1 FROM pragma_table_info(?) WHERE name = ?",
                                  (struct sql_value[]){SQL_TEXT(table), SQL_TEXT(name)}, 2));
}
