#include "base/packed.h"

#include <endian.h>
#include <string.h>

#define RUN_ROWS 256

// A run is one block: an array of these, and then each column's distances from its `least`.
struct packed_column {
    int64_t least;
    uint32_t offset; // of the distances, from the start of the run
    uint32_t bytes;  // of each
};

static struct packed_column measure(const int64_t *words, size_t width, uint32_t offset)
{
    int64_t least = *words, most = *words;
    for (size_t row = 1; row < RUN_ROWS; row++) {
        least = MIN(least, words[row * width]);
        most = MAX(most, words[row * width]);
    }
    struct packed_column column = {.least = least, .offset = offset};
    for (uint64_t spread = (uint64_t)most - (uint64_t)least; spread; spread >>= 8)
        column.bytes++;
    return column;
}

// Distances are written and read as whole words, so the run ends with room for one.
static struct packed_column *pack(const int64_t *words, size_t width)
{
    uint32_t size = (uint32_t)(width * sizeof(struct packed_column));
    scoped_free struct packed_column *columns = xmalloc(size);
    for (size_t i = 0; i < width; i++) {
        columns[i] = measure(words + i, width, size);
        size += RUN_ROWS * columns[i].bytes;
    }
    uint8_t *run = memcpy(xcalloc(1, size + sizeof(uint64_t)), columns, width * sizeof *columns);
    for (size_t i = 0; i < width; i++) {
        for (size_t row = 0; columns[i].bytes && row < RUN_ROWS; row++) {
            uint64_t distance = htole64((uint64_t)words[row * width + i] - (uint64_t)columns[i].least);
            memcpy(run + columns[i].offset + row * columns[i].bytes, &distance, sizeof distance);
        }
    }
    return (struct packed_column *)run;
}

void packed_rows_add(struct packed_rows *rows, const void *row)
{
    size_t row_bytes = rows->width * sizeof *rows->tail;
    rows->tail = rows->tail ?: xreallocarray(NULL, RUN_ROWS, row_bytes);
    memcpy(rows->tail + rows->count % RUN_ROWS * rows->width, row, row_bytes);
    if (++rows->count % RUN_ROWS == 0)
        vec_push(&rows->runs, pack(rows->tail, rows->width));
}

int64_t packed_rows_word(const struct packed_rows *rows, size_t index, size_t column)
{
    if (index / RUN_ROWS == rows->runs.count)
        return rows->tail[index % RUN_ROWS * rows->width + column];
    const struct packed_column *run = rows->runs.items[index / RUN_ROWS], *own = &run[column];
    if (!own->bytes)
        return own->least;
    uint64_t word;
    memcpy(&word, (const uint8_t *)run + own->offset + index % RUN_ROWS * own->bytes, sizeof word);
    return (int64_t)((uint64_t)own->least + (le64toh(word) & UINT64_MAX >> (64 - 8 * own->bytes)));
}

void packed_rows_read(const struct packed_rows *rows, size_t index, void *row)
{
    for (size_t column = 0; column < rows->width; column++) {
        int64_t word = packed_rows_word(rows, index, column);
        memcpy((int64_t *)row + column, &word, sizeof word);
    }
}

void packed_rows_deinit(struct packed_rows *rows)
{
    vec_each (run, &rows->runs)
        free(*run);
    vec_deinit(&rows->runs);
    free(rows->tail);
    *rows = (struct packed_rows){.width = rows->width};
}
