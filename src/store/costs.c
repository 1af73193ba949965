#include "store/costs.h"

#include "store/records.h"

#include <string.h>

void costs_write(struct sql *sql, int64_t moment, int64_t process, const struct sampling_stats *sampling,
                 struct cost_row *last)
{
    struct cost_row row = {sampling->automatic, sampling->longest_bytes,
                           to_thousandths(10 * sampling->cost_percent),
                           to_thousandths(10 * sampling->exact_cost_percent)};
    if (memcmp(&row, last, sizeof row) != 0)
        SQL_INSERT(sql,
                   "INSERT INTO cost_sample (moment, process, " COST_COLUMNS ") VALUES (?, ?, ?, ?, ?, ?)",
                   SQL_NUMBER(moment), SQL_NUMBER(process), SQL_NUMBER(row.automatic),
                   SQL_NUMBER(row.longest_bytes), SQL_NUMBER(row.cost_ppm), SQL_NUMBER(row.exact_cost_ppm));
    *last = row;
}

void costs_read(struct sampling_stats *sampling, sqlite3_stmt *row, int first)
{
    sampling->automatic = sql_number(row, first) == 1;
    sampling->longest_bytes = MAX(0, sql_number(row, first + 1));
    sampling->cost_percent = from_thousandths(sql_number(row, first + 2)) / 10;
    sampling->exact_cost_percent = from_thousandths(sql_number(row, first + 3)) / 10;
}
