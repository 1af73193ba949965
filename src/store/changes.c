#include "store/changes.h"

#include <string.h>

#define GONE 1U // bit 0 of an entry's mask; bit 1 + N says that field N has changed

static int compare_rows(const void *left, const void *right)
{
    return COMPARE(((const struct row *)left)->key, ((const struct row *)right)->key);
}

void rows_sort(row_list *rows)
{
    vec_sort(rows, compare_rows);
}

static void put(byte_list *bytes, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        vec_push(bytes, (uint8_t)(number | 0x80));
    vec_push(bytes, (uint8_t)number);
}

// `before` is NULL for a new row, and `after` for one that has gone.
static void put_entry(byte_list *bytes, uint32_t *last_key, uint32_t key, const struct row *before,
                      const struct row *after)
{
    if (before && after && !memcmp(before->fields, after->fields, sizeof after->fields))
        return;
    uint64_t mask = after ? 0 : GONE, differences[ROW_FIELDS] = {0};
    for (size_t i = 0; after && i < ROW_FIELDS; i++) {
        differences[i] = (uint64_t)after->fields[i] - (before ? (uint64_t)before->fields[i] : 0);
        mask |= differences[i] ? 2U << i : 0;
    }
    put(bytes, key - *last_key);
    put(bytes, mask);
    for (size_t i = 0; i < ROW_FIELDS; i++)
        if (differences[i])
            put(bytes, differences[i] << 1 ^ -(differences[i] >> 63));
    *last_key = key;
}

void changes_encode(const row_list *before, const row_list *after, byte_list *bytes)
{
    uint32_t last_key = 0;
    size_t old = 0;
    vec_each (row, after) {
        for (; old < before->count && before->items[old].key < row->key; old++)
            put_entry(bytes, &last_key, before->items[old].key, &before->items[old], NULL);
        bool known = old < before->count && before->items[old].key == row->key;
        put_entry(bytes, &last_key, row->key, known ? &before->items[old++] : NULL, row);
    }
    for (; old < before->count; old++)
        put_entry(bytes, &last_key, before->items[old].key, &before->items[old], NULL);
}

struct reader {
    const uint8_t *bytes;
    size_t size, at;
};

static bool get(struct reader *reader, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64 && reader->at < reader->size; shift += 7) {
        uint8_t byte = reader->bytes[reader->at++];
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

// Values beyond those that this release knows come from a later one, and are skipped.
static bool get_fields(struct reader *reader, uint64_t mask, struct row *row)
{
    for (size_t i = 0; mask >>= 1; i++) {
        uint64_t zigzag = 0;
        if (mask & 1 && !get(reader, &zigzag))
            return false;
        if (i < ROW_FIELDS)
            row->fields[i] = (int64_t)((uint64_t)row->fields[i] + (zigzag >> 1 ^ -(zigzag & 1)));
    }
    return true;
}

// Drops the rows whose key was cleared, and puts the appended ones in their places.
static void tidy(row_list *rows)
{
    size_t kept = 0;
    vec_each (row, rows)
        if (row->key)
            rows->items[kept++] = *row;
    rows->count = kept;
    rows_sort(rows);
}

bool changes_apply(row_list *rows, const uint8_t *bytes, size_t size)
{
    struct reader reader = {.bytes = bytes, .size = size};
    size_t old_count = rows->count, old = 0;
    bool ok = true, reshaped = false;
    for (uint64_t key = 0, gap = 0, mask = 0; ok && reader.at < size;) {
        ok = get(&reader, &gap) && get(&reader, &mask) && gap && gap <= UINT32_MAX - key &&
             (mask == GONE || !(mask & GONE));
        if (!ok)
            break;
        key += gap;
        while (old < old_count && rows->items[old].key < key)
            old++;
        bool known = old < old_count && rows->items[old].key == key;
        struct row *row = known ? &rows->items[old] : vec_push(rows, (struct row){.key = (uint32_t)key});
        ok = get_fields(&reader, mask, row);
        row->key = mask == GONE ? 0 : row->key;
        reshaped |= !known || mask == GONE;
    }
    if (reshaped)
        tidy(rows);
    return ok;
}
