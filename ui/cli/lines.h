// Lines of commands from a file or a pipe, as they arrive. CRLF and a byte order mark do no harm.
#pragma once

#include "base/error.h"

#include <stddef.h>

#define LINE_BYTES_MAX 65536

struct lines {
    const char *name;
    int fd;
    bool ended, begun;
    size_t start, end;
    char buffer[LINE_BYTES_MAX + 1];
};

// "-" is standard input.
struct lines *lines_create(const char *path, struct error *err);
void lines_destroy(struct lines *lines);

// The next whole line that has been read, valid until lines_fill(); or NULL.
char *lines_next(struct lines *lines);
// Reads once, which may block. At the end of the input it sets `ended`.
bool lines_fill(struct lines *lines, struct error *err);
