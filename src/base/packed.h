// A long table of 64-bit words in little memory. Rows are appended and read, but never changed. In each run
// of rows, a column takes as many bytes as the spread of its values needs: none if they are all the same.
#pragma once

#include "base/vec.h"

// Zero-initialise it, and set `width`.
struct packed_rows {
    size_t width; // the words in a row
    size_t count;
    VEC(struct packed_column *) runs;
    int64_t *tail; // the rows after the last whole run
};

// `row` is `width` words of any type.
void packed_rows_add(struct packed_rows *rows, const void *row);
void packed_rows_read(const struct packed_rows *rows, size_t index, void *row);
int64_t packed_rows_word(const struct packed_rows *rows, size_t index, size_t column);
// Leaves it empty, and of the same width.
void packed_rows_deinit(struct packed_rows *rows);

// For rows that are of this type.
#define PACKED_ROWS_OF(type) ((struct packed_rows){.width = sizeof(type) / (sizeof(int64_t))})
