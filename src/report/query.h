// The loose words after a report's name: `10 by count matching parser`, or a whole sentence.
#pragma once

#include "report/table.h"
#include "report/words.h"

#define QUERY_ALL SIZE_MAX

struct query {
    size_t limit;
    const struct column *order; // NULL keeps the report's own
    bool reversed;              // numbers fall and text rises, unless this
    const char *matching;       // or NULL
    bool full;
};

// What a query can name.
struct vocabulary {
    const struct column *columns;
    size_t column_count;
    const char *keywords; // the report's own, separated by spaces; the query passes over them
};

// Changes what the words ask for, and keeps the rest of `query`. It points into `words`. A word that
// means nothing gets a note in `notes`.
bool query_parse(struct query *query, char *const *words, size_t count, const struct vocabulary *vocabulary,
                 struct table *notes, struct error *err);

// Filters, sorts and cuts the rows. Only `matching` and sorting by location name any stack.
// False if it was cancelled.
bool query_apply(const struct query *query, struct table *table);
