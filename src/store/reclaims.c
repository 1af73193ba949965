#include "store/reclaims.h"

#include <string.h>

void reclaims_write(struct sql *sql, int64_t moment, int64_t process, const struct snapshot *snapshot,
                    struct reclaim_row *last)
{
    const struct collector_state *collector = &snapshot->collector;
    if (!snapshot->counted && !collector->kind)
        return;
    const int64_t fields[RECLAIM_FIELDS] = {
        snapshot->counted ? snapshot->stats.older_frees : UNKNOWN,
        collector->kind,
        collector->collections,
        collector->collection_due,
        collector->old_collections,
        collector->floor_bytes,
        collector->used_bytes,
        collector->committed_bytes,
        collector->limit_bytes,
        collector->growth_percent,
    };
    if (last->written && memcmp(fields, last->fields, sizeof fields) == 0)
        return;
    size_t meaningful = collector->kind == COLLECTOR_OF_BLOCKS ? 5 : collector->kind ? RECLAIM_FIELDS : 2;
    struct sql_value values[2 + RECLAIM_FIELDS] = {SQL_NUMBER(moment), SQL_NUMBER(process)};
    for (size_t i = 0; i < RECLAIM_FIELDS; i++)
        values[2 + i] = SQL_NUMBER(i < meaningful ? fields[i] : UNKNOWN);
    sql_insert(sql,
               "INSERT INTO reclaim_sample (moment, process, " RECLAIM_COLUMNS
               ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               values, COUNT_OF(values));
    memcpy(last->fields, fields, sizeof fields);
    last->written = true;
}

static int64_t figure(sqlite3_stmt *row, int column)
{
    int64_t value = sql_number(row, column);
    return value < 0 ? UNKNOWN : value;
}

void reclaims_read(struct snapshot *snapshot, sqlite3_stmt *row, int first)
{
    int64_t kind = figure(row, first + 1);
    snapshot->stats.older_frees = figure(row, first);
    snapshot->collector = (struct collector_state){
        .kind = kind > 0 && kind < COLLECTOR_KINDS ? (enum collector_kind)kind : COLLECTOR_NONE,
        .collections = figure(row, first + 2),
        .collection_due = figure(row, first + 3) == 1,
        .old_collections = figure(row, first + 4),
        .floor_bytes = figure(row, first + 5),
        .used_bytes = figure(row, first + 6),
        .committed_bytes = figure(row, first + 7),
        .limit_bytes = figure(row, first + 8),
        .growth_percent = figure(row, first + 9),
    };
}

void reclaims_clear(struct snapshot *snapshot)
{
    snapshot->stats.older_frees = UNKNOWN;
    snapshot->collector = (struct collector_state){0};
}
