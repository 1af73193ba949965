// A list of rows of numbers, stored as what changed since the list before. doc/recordings.md gives the bytes.
#pragma once

#include "base/packed.h"

#include <stdbool.h>

#define ROW_FIELDS 16

struct row {
    uint64_t key; // above 0, and at most UINT32_MAX
    int64_t fields[ROW_FIELDS];
};

typedef VEC(struct row) row_list; // by rising key
typedef VEC(uint8_t) byte_list;

void rows_sort(row_list *rows);

// Takes one list after another. Zero-initialised, the list before is empty.
struct change_writer {
    struct packed_rows before, after;
    size_t passed; // rows of `before`
    uint64_t last_key;
    byte_list bytes;
};

// By rising key.
void change_writer_add(struct change_writer *writer, const struct row *row);
// Ends the list, and gives its bytes to the caller: none if it equals the list before.
byte_list change_writer_finish(struct change_writer *writer);
// Both, for a whole list.
byte_list change_writer_encode(struct change_writer *writer, const row_list *rows);
// Between two lists.
void change_writer_deinit(struct change_writer *writer);

// The bytes are untrusted. After a failure `rows` is safe to use, but its values are wrong.
bool changes_apply(row_list *rows, const uint8_t *bytes, size_t size);
