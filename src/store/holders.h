// The table `holder`: the rows of the `census` of holders that has the same moment and process.
#pragma once

#include "analysis/holders/list.h"
#include "store/names.h"

#define HOLDER_COLUMNS \
    "holder_id, depth, kind, holder, type, path, retained_bytes, retained_count, example, contents, sites"

void holder_rows_write(struct sql *sql, int64_t moment, int64_t process, const struct holder_list *list);
// Appends a row whose HOLDER_COLUMNS, and then guessed_bytes, start at the column `first`. False if it makes
// no sense.
bool holder_row_read(struct holder_list *list, sqlite3_stmt *row, int first, const struct names *names,
                     const struct map *site_stacks);
