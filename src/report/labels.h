// Locations as people see them in a table: short, and no two alike.
#pragma once

#include "report/table.h"

typedef VEC(char *) label_list;

// Appends a printable label for each stack, which may be NULL and must be named. Where two have one location,
// or it has no name, the label goes on with the frame that says most. `whole` keeps template arguments.
void labels_make(label_list *labels, struct stack *const *stacks, size_t count, bool whole);
// The same for the rows from `first` up to `end` of a column of locations.
void labels_of_column(label_list *labels, const struct table *table, size_t column, size_t first, size_t end);
void labels_deinit(label_list *labels);
