// A stream into memory, for output that is sent whole or not at all.
#pragma once

#include "base/memory.h"

// Do not move or copy a buffer while it is open.
struct buffer {
    FILE *file;
    char *bytes; // this and `size` hold after fflush(file)
    size_t size;
};

static inline FILE *buffer_open(struct buffer *buffer)
{
    if (!(buffer->file = open_memstream(&buffer->bytes, &buffer->size)))
        abort(); // out of memory
    return buffer->file;
}

// Closes the stream, and returns what was written as a new string.
static inline char *buffer_finish(struct buffer *buffer)
{
    fclose(TAKE(buffer->file));
    return TAKE(buffer->bytes);
}

// Safe on a zero-initialised buffer.
static inline void buffer_deinit(struct buffer *buffer)
{
    cleanup_fclose(&buffer->file);
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

#define scoped_buffer SCOPED(buffer_deinit)
