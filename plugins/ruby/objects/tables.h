// Ruby's containers, as pairs of a key and a value.
#pragma once

#include "ruby/objects/reader.h"

enum {
    ST_TABLE_BYTES = 56,
    ST_TABLE_BINS = 24,
    ST_TABLE_ENTRIES = 48,
    ID_TABLE_ITEMS = 16,
};

enum cursor_kind {
    CURSOR_WORDS, // the key is the index
    CURSOR_PAIRS, // of a small Hash
    CURSOR_ST_TABLE,
    CURSOR_ID_TABLE, // the key is the serial number of a symbol
};

struct cursor {
    uint64_t key, value;
    struct ruby_reader *reader;
    enum cursor_kind kind;
    uint64_t items, next, count;
};

struct cursor cursor_on_words(struct ruby_reader *reader, uint64_t address, uint64_t count);
struct cursor cursor_on_pairs(struct ruby_reader *reader, uint64_t address, uint64_t count);
// These are empty for what is no such table.
struct cursor cursor_on_st_table(struct ruby_reader *reader, uint64_t table);
struct cursor cursor_on_id_table(struct ruby_reader *reader, uint64_t table);
// It ends early at memory that cannot be read.
bool cursor_next(struct cursor *cursor);

#define cursor_each(item, ...) for (struct cursor item = __VA_ARGS__; cursor_next(&item);)

// The entries and bins of an st_table whose first word is `head`; 0 for what is no table.
uint64_t st_table_buffer_bytes(uint64_t head, bool has_bins);
