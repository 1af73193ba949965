#include "store/holders.h"

#include <jansson.h>
#include <string.h>
#include <sys/param.h>

#define ROWS_MAX 100000
#define BYTES_MAX (1LL << 46) // so that no sum of the rows overflows

static void append_triple(json_t *array, const char *name, int64_t number, int64_t bytes)
{
    scoped_free char *valid = text_valid(name);
    json_array_append_new(array, json_pack("[sII]", valid, (json_int_t)number, (json_int_t)bytes));
}

// Takes `array`.
static char *dump(json_t *array)
{
    char *text = json_dumps(array, JSON_COMPACT);
    json_decref(array);
    return text;
}

static unsigned depth_of(const struct holder_list *list, const struct holder *row)
{
    unsigned depth = 0;
    for (; row->parent != NO_HOLDER; row = &list->rows.items[row->parent])
        depth++;
    return depth;
}

void holder_rows_write(struct sql *sql, int64_t moment, int64_t process, const struct holder_list *list)
{
    vec_each (row, &list->rows) {
        json_t *contents = json_array(), *sites = json_array();
        for (size_t i = 0; i < HOLDER_CONTENTS && row->contents[i].type; i++)
            append_triple(contents, row->contents[i].type, row->contents[i].count, row->contents[i].bytes);
        for (size_t i = 0; i < HOLDER_SITES && row->sites[i].location; i++)
            append_triple(sites, row->sites[i].location, row->sites[i].site, row->sites[i].bytes);
        scoped_free char *contents_text = dump(contents), *sites_text = dump(sites);
        SQL_INSERT(sql,
                   "INSERT INTO holder (moment, process, " HOLDER_COLUMNS
                   ", guessed_bytes) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                   SQL_NUMBER(moment), SQL_NUMBER(process), SQL_NUMBER(row->id),
                   SQL_NUMBER(depth_of(list, row)), SQL_TEXT(holder_kind_names[row->kind]),
                   SQL_TEXT(row->name), SQL_TEXT(row->type), SQL_TEXT(row->path),
                   SQL_NUMBER(row->retained_bytes), SQL_NUMBER(row->retained_count),
                   SQL_NUMBER(row->example ? (int64_t)row->example : UNKNOWN), SQL_TEXT(contents_text),
                   SQL_TEXT(sites_text), SQL_NUMBER(row->guessed_bytes));
    }
}

// The parent of a row of this depth that comes next.
static bool find_parent(const struct holder_list *list, int64_t depth, uint32_t *parent)
{
    *parent = (uint32_t)list->rows.count - 1;
    int64_t at = list->rows.count ? depth_of(list, &list->rows.items[*parent]) + 1 : 0;
    if (depth < 0 || depth > MIN(at, HOLDER_DEPTH_MAX))
        return false;
    for (; at > depth; at--)
        *parent = list->rows.items[*parent].parent;
    return true;
}

static void read_triple(json_t *array, size_t index, const char **name, int64_t *number, int64_t *bytes)
{
    json_int_t first = 0, second = 0;
    if (json_unpack(json_array_get(array, index), "[sII]", name, &first, &second) != 0)
        *name = NULL;
    *number = first;
    *bytes = second;
}

bool holder_row_read(struct holder_list *list, sqlite3_stmt *row, int first, const struct names *names,
                     const struct map *site_stacks)
{
    struct holder holder = {.id = holder_id((uint64_t)sql_number(row, first)),
                            .name = sql_text(row, first + 3),
                            .type = sql_text(row, first + 4),
                            .path = sql_text(row, first + 5),
                            .retained_bytes = sql_number(row, first + 6),
                            .retained_count = sql_number(row, first + 7),
                            .guessed_bytes = sql_number(row, first + 11),
                            .example = (uint64_t)MAX(sql_number(row, first + 8), 0)};
    if (!holder.name || holder.retained_bytes <= 0 || holder.retained_bytes > BYTES_MAX ||
        list->rows.count == ROWS_MAX || !find_parent(list, sql_number(row, first + 1), &holder.parent))
        return false;
    for (enum holder_kind kind = 0; kind < HOLDER_KINDS; kind++) // a later release's kind reads as named
        if (strcmp(sql_text(row, first + 2) ?: "", holder_kind_names[kind]) == 0)
            holder.kind = kind;
    json_t *contents = json_loads(sql_text(row, first + 9) ?: "", 0, NULL);
    json_t *sites = json_loads(sql_text(row, first + 10) ?: "", 0, NULL);
    for (size_t i = 0; i < HOLDER_CONTENTS; i++)
        read_triple(contents, i, &holder.contents[i].type, &holder.contents[i].count,
                    &holder.contents[i].bytes);
    for (size_t i = 0; i < HOLDER_SITES; i++) {
        int64_t site = 0;
        read_triple(sites, i, &holder.sites[i].location, &site, &holder.sites[i].bytes);
        holder.sites[i].site = (uint32_t)site;
        holder.sites[i].location =
            names_renew_location(names, map_get(site_stacks, (uint64_t)site), holder.sites[i].location);
    }
    holder_list_add(list, holder);
    list->total_bytes += holder.parent == NO_HOLDER ? holder.retained_bytes : 0;
    json_decref(contents);
    json_decref(sites);
    return true;
}
