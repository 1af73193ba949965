// A list of rows of numbers, stored as what changed since the list before. doc/recordings.md gives the bytes.
#pragma once

#include "base/vec.h"

#include <stdbool.h>

#define ROW_FIELDS 16

struct row {
    uint32_t key; // above 0
    int64_t fields[ROW_FIELDS];
};

typedef VEC(struct row) row_list; // by rising key
typedef VEC(uint8_t) byte_list;

void rows_sort(row_list *rows);

// Appends nothing if the lists are equal.
void changes_encode(const row_list *before, const row_list *after, byte_list *bytes);
// The bytes are untrusted. After a failure `rows` is safe to use, but its values are wrong.
bool changes_apply(row_list *rows, const uint8_t *bytes, size_t size);
