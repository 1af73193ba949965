#include "store/changes.h"

#include "base/varint.h"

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
    uint8_t encoded[VARINT_BYTES_MAX];
    for (const uint8_t *at = encoded, *end = varint_put(encoded, number); at < end; at++)
        vec_push(bytes, *at);
}

// `before` is NULL for a new row, and `after` for one that has gone.
static void put_entry(byte_list *bytes, uint64_t *last_key, uint64_t key, const struct row *before,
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
            put(bytes, zigzag(differences[i]));
    *last_key = key;
}

// The first row of `before` that has not been passed, or NULL.
static const struct row *next_old(struct change_writer *writer, struct row *row)
{
    if (writer->passed == writer->before.count)
        return NULL;
    packed_rows_read(&writer->before, writer->passed, row);
    return row;
}

void change_writer_add(struct change_writer *writer, const struct row *row)
{
    struct row copy;
    const struct row *old = NULL;
    for (; (old = next_old(writer, &copy)) && old->key < row->key; writer->passed++)
        put_entry(&writer->bytes, &writer->last_key, old->key, old, NULL);
    bool known = old && old->key == row->key;
    writer->passed += known;
    put_entry(&writer->bytes, &writer->last_key, row->key, known ? old : NULL, row);
    writer->after.width = PACKED_ROWS_OF(struct row).width;
    packed_rows_add(&writer->after, row);
}

byte_list change_writer_finish(struct change_writer *writer)
{
    for (struct row old; next_old(writer, &old); writer->passed++)
        put_entry(&writer->bytes, &writer->last_key, old.key, &old, NULL);
    byte_list bytes = writer->bytes;
    packed_rows_deinit(&writer->before);
    *writer = (struct change_writer){.before = writer->after};
    return bytes;
}

byte_list change_writer_encode(struct change_writer *writer, const row_list *rows)
{
    vec_each (row, rows)
        change_writer_add(writer, row);
    return change_writer_finish(writer);
}

void change_writer_deinit(struct change_writer *writer)
{
    packed_rows_deinit(&writer->before);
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
        uint64_t number = 0;
        if (mask & 1 && !get(reader, &number))
            return false;
        if (i < ROW_FIELDS)
            row->fields[i] = (int64_t)((uint64_t)row->fields[i] + unzigzag(number));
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
        struct row *row = known ? &rows->items[old] : vec_push(rows, (struct row){.key = key});
        ok = get_fields(&reader, mask, row);
        row->key = mask == GONE ? 0 : row->key;
        reshaped |= !known || mask == GONE;
    }
    if (reshaped)
        tidy(rows);
    return ok;
}
