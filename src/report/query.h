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
    const char *name;           // one of the vocabulary's `names`, or NULL
    bool full;
    bool packed; // a table that is packed stays so
};

// What a query can name.
struct vocabulary {
    const struct column *columns;
    size_t column_count;
    const char *keywords; // the report's own, separated by spaces; the query passes over them
    const char *numbered; // keywords that take the number after them, which is then no row limit
    // Chosen by the user, so they may look like query words. The first word is a name if it can be; a later
    // word only if it means nothing else.
    const char *names;
};

// Changes what the words ask for, and keeps the rest of `query`. It points into `words`. A word that
// means nothing gets a note in `notes`.
bool query_parse(struct query *query, char *const *words, size_t count, const struct vocabulary *vocabulary,
                 struct table *notes, struct error *err);

// The index of the first of `keywords` at or after `from`, or `count`. The word that follows `by` or
// `matching` is never a keyword.
size_t query_find_keyword(char *const *words, size_t count, size_t from, const char *keywords);

// Filters, sorts and cuts the rows. Only `matching` and sorting by location name any stack.
// False if it was cancelled.
bool query_apply(const struct query *query, struct table *table);
