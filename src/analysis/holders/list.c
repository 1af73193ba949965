#include "analysis/holders/list.h"

#include "base/units.h"

#include <string.h>

const char *const holder_kind_names[HOLDER_KINDS] = {
    [HOLDER_NAMED] = "named",   [HOLDER_REST] = "rest",
    [HOLDER_SHARED] = "shared", [HOLDER_UNREACHABLE] = "unreachable",
    [HOLDER_OTHER] = "other",   [HOLDER_TYPE] = "type",
};

static bool is_part_of(const char *part, const char *whole)
{
    return text_starts(part, whole) && *whole && strchr(".-[", part[strlen(whole)]);
}

uint32_t holder_list_named(const struct holder_list *list, const char *name, struct nearest *nearest)
{
    uint32_t best = NO_HOLDER;
    int best_rating = 0;
    vec_each (row, &list->rows) {
        int rating = strcmp(row->name, name) == 0 ? 2 : is_part_of(row->name, name);
        rating += rating && row->parent == NO_HOLDER ? 2 : 0;
        if (rating > best_rating) {
            best = (uint32_t)(row - list->rows.items);
            best_rating = rating;
        }
        nearest_offer(nearest, row->name);
    }
    return best;
}

uint32_t holder_list_find(const struct holder_list *list, uint64_t id)
{
    vec_each (row, &list->rows)
        if (row->id == id)
            return (uint32_t)(row - list->rows.items);
    return NO_HOLDER;
}

uint32_t holder_list_end(const struct holder_list *list, uint32_t row)
{
    uint32_t end = row + 1;
    while (end < list->rows.count && list->rows.items[end].parent != NO_HOLDER &&
           list->rows.items[end].parent >= row)
        end++;
    return end;
}

void holder_list_add(struct holder_list *list, struct holder row)
{
    row.name = notes_keep(&list->notes, row.name);
    row.type = notes_keep(&list->notes, row.type);
    row.path = notes_keep(&list->notes, row.path);
    for (size_t i = 0; i < HOLDER_CONTENTS; i++)
        row.contents[i].type = notes_keep(&list->notes, row.contents[i].type);
    for (size_t i = 0; i < HOLDER_SITES; i++)
        row.sites[i].location = notes_keep(&list->notes, row.sites[i].location);
    vec_push(&list->rows, row);
}

void holder_list_copy(struct holder_list *copy, const struct holder_list *holders)
{
    *copy = (struct holder_list){
        .total_bytes = holders->total_bytes,
        .time_ms = holders->time_ms,
        .notes = {.estimated = holders->notes.estimated, .incomplete = holders->notes.incomplete}};
    vec_each (row, &holders->rows)
        holder_list_add(copy, *row);
}

char *holder_describe_contents(const struct holder *holder)
{
    char *text = NULL;
    for (size_t i = 0; i < HOLDER_CONTENTS && holder->contents[i].type; i++)
        text_append(&text, "%s%s %s (%s)", i ? ", " : "", format_count(holder->contents[i].count).text,
                    holder->contents[i].type, format_size((double)holder->contents[i].bytes).text);
    return text;
}

void holder_list_deinit(struct holder_list *list)
{
    vec_deinit(&list->rows);
    notes_deinit(&list->notes);
}
