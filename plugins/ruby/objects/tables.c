#include "ruby/objects/tables.h"

#define ENTRY_WORDS 3 // a hash, a key and a value
#define DELETED UINT64_MAX

enum {
    ST_TABLE_START = 32,
    ST_TABLE_BOUND = 40,
};

// A table begins with three bytes: the logarithms of its entries, its bins, and the size of a bin. The first
// decides the others.
uint64_t st_table_buffer_bytes(uint64_t head, bool has_bins)
{
    uint8_t entries = (uint8_t)head, bins = (uint8_t)(head >> 8), bin_size = (uint8_t)(head >> 16);
    if (!entries || entries >= 32 || bins != entries + 1 || bin_size != MIN(entries / 8, 2))
        return 0;
    return (ENTRY_WORDS * WORD << entries) + (has_bins ? 1ULL << bins << bin_size : 0);
}

struct cursor cursor_on_words(struct ruby_reader *reader, uint64_t address, uint64_t count)
{
    return (struct cursor){.reader = reader, .kind = CURSOR_WORDS, .items = address, .count = count};
}

struct cursor cursor_on_pairs(struct ruby_reader *reader, uint64_t address, uint64_t count)
{
    return (struct cursor){.reader = reader, .kind = CURSOR_PAIRS, .items = address, .count = count};
}

struct cursor cursor_on_st_table(struct ruby_reader *reader, uint64_t table)
{
    uint64_t words[ST_TABLE_BYTES / WORD];
    struct cursor cursor = {.reader = reader, .kind = CURSOR_ST_TABLE};
    if (table % WORD || !space_read(&reader->space, table, words, sizeof words) ||
        !st_table_buffer_bytes(words[0], false))
        return cursor;
    cursor.items = words[ST_TABLE_ENTRIES / WORD];
    cursor.next = words[ST_TABLE_START / WORD];
    cursor.count = MIN(words[ST_TABLE_BOUND / WORD], 1ULL << (uint8_t)words[0]);
    return cursor;
}

struct cursor cursor_on_id_table(struct ruby_reader *reader, uint64_t table)
{
    uint64_t head = ruby_word(reader, table), capacity = (uint32_t)head, used = head >> 32;
    return (struct cursor){.reader = reader,
                           .kind = CURSOR_ID_TABLE,
                           .items = ruby_word(reader, table + ID_TABLE_ITEMS),
                           .count = used && used <= capacity && !(capacity & (capacity - 1)) ? capacity : 0};
}

// False for an unused entry.
static bool take_entry(struct cursor *cursor, const uint64_t *words)
{
    switch (cursor->kind) {
    case CURSOR_WORDS:
        cursor->key = cursor->next - 1;
        return true;
    case CURSOR_PAIRS:
        cursor->key = words[0];
        return cursor->key != cursor->reader->layout->undefined;
    case CURSOR_ST_TABLE:
        cursor->key = words[1];
        return words[0] != DELETED;
    default:
        cursor->key = (uint32_t)words[0];
        return cursor->key;
    }
}

bool cursor_next(struct cursor *cursor)
{
    struct ruby_reader *reader = cursor->reader;
    size_t width = cursor->kind == CURSOR_WORDS ? 1 : cursor->kind == CURSOR_ST_TABLE ? ENTRY_WORDS : 2;
    while (cursor->next < cursor->count && reader->words_left) {
        uint64_t words[ENTRY_WORDS];
        reader->words_left--;
        if (!space_read(&reader->space, cursor->items + cursor->next++ * width * WORD, words, width * WORD))
            return false;
        cursor->value = words[width - 1];
        if (take_entry(cursor, words))
            return true;
    }
    return false;
}
