#include "store/doubts.h"

#include "agent/region.h"

#include <string.h>

void doubts_write(struct sql *sql, int64_t moment, int64_t process, const struct stats *stats,
                  struct doubt_row *last)
{
    struct doubt_row row = {stats->shortages, stats->doubt, stats->doubted_bytes};
    if (memcmp(&row, last, sizeof row) != 0)
        SQL_INSERT(sql,
                   "INSERT INTO doubt_sample (moment, process, " DOUBT_COLUMNS ") VALUES (?, ?, ?, ?, ?)",
                   SQL_NUMBER(moment), SQL_NUMBER(process), SQL_NUMBER(row.shortages), SQL_NUMBER(row.doubt),
                   SQL_NUMBER(row.doubted_bytes));
    *last = row;
}

void doubts_read(struct stats *stats, sqlite3_stmt *row, int first)
{
    int64_t doubt = sql_number(row, first + 1);
    stats->shortages = (unsigned)sql_number(row, first) & SHORTAGE_ALL;
    stats->doubt = doubt >= 0 && doubt < DOUBTS ? (enum doubt)doubt : DOUBT_UNKNOWN;
    stats->doubted_bytes = MAX(0, sql_number(row, first + 2));
}
