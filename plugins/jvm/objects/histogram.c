#include "jvm/objects/histogram.h"

#include "base/checked.h"
#include "base/text.h"
#include "base/units.h"
#include "jvm/wire/names.h"

#include <string.h>

#define STAT_MAX (1ULL << 50)

void histogram_deinit(struct histogram *histogram)
{
    map_deinit(&histogram->rows);
}

struct type_stats *histogram_add(struct histogram *histogram, const char *name, int64_t count, int64_t bytes)
{
    scoped_free char *ruby = name_of_reified(name);
    name = notes_keep(&histogram->list->notes, ruby ?: name);
    size_t number = (uintptr_t)map_get(&histogram->rows, (uintptr_t)name);
    struct type_stats *row =
        number ? &histogram->list->rows.items[number - 1] : type_list_add(histogram->list, name);
    if (!number)
        map_put(&histogram->rows, (uintptr_t)name, (void *)(uintptr_t)histogram->list->rows.count);
    row->live_count = number ? checked_add(row->live_count, count) : count;
    row->live_bytes = number ? checked_add(row->live_bytes, bytes) : bytes;
    row->language = ruby ? "ruby" : row->language ?: "java";
    return row;
}

void histogram_finish(struct histogram *histogram)
{
    struct type_list *list = histogram->list;
    size_t kept = 0;
    vec_each (row, &list->rows)
        if (row->live_count > 0)
            list->rows.items[kept++] = *row;
    list->rows.count = kept;
}

// "   1:   24   1152  java.lang.String (java.base@17)"; the module is not always there.
static bool parse_row(struct histogram *histogram, char *line)
{
    char *rest = NULL, *rank = strtok_r(line, " ", &rest);
    const char *count_text = strtok_r(NULL, " ", &rest), *bytes_text = strtok_r(NULL, " ", &rest);
    uint64_t count = 0, bytes = 0;
    if (!bytes_text || !text_ends(rank, ":") || !parse_number(count_text, STAT_MAX, &count) ||
        !parse_number(bytes_text, STAT_MAX, &bytes) || !rest || !*(rest += strspn(rest, " ")))
        return false;
    char *module = strrchr(rest, '(');
    if (module && module > rest && module[-1] == ' ' && text_ends(module, ")"))
        module[-1] = '\0';
    scoped_free char *name = name_from_binary(rest);
    histogram_add(histogram, name, (int64_t)count, (int64_t)bytes);
    return true;
}

bool histogram_parse(struct histogram *histogram, char *text, struct error *err)
{
    bool whole = false;
    for (char *line; (line = strsep(&text, "\n"));) {
        bool warning = text_starts(line, "WARNING") || text_starts(line, "ERROR");
        if (warning) {
            notes_add(&histogram->list->notes, "the JVM says: %s", line);
            histogram->list->notes.incomplete = true;
        }
        whole = *line ? text_starts(line, "Total") : whole;
        if (!warning && *line)
            parse_row(histogram, line);
    }
    return whole || error_set(err, "the JVM's histogram was cut short") ||
           error_remedy(err, "it may have ended");
}
