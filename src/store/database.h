// The file of a recording: making one, and opening one that anybody may have made.
#pragma once

#include "base/error.h"
#include "store/sql.h"

// Fails if database_create() would, as far as that can be told without changing anything.
bool database_may_create(const char *path, bool overwrite, struct error *err);
// Whether the file starts as any SQLite database does.
bool database_is_sqlite(const char *path);
// Call sql_close() even if these fail.
bool database_create(struct sql *sql, const char *path, bool overwrite, struct error *err);
bool database_open(struct sql *sql, const char *path, struct error *err);

// Makes one self-contained file of a recording that is complete, and closes it.
void database_finish(struct sql *sql);

// Fills `err` for a recording whose contents make no sense. Returns false.
bool database_damaged(const char *path, const char *what, struct error *err);
