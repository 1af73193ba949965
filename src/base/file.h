// Whole small files, and files built into the program.
#pragma once

#include "base/error.h"

#include <stddef.h>

// Reads `fd` to its end into a new, terminated string; `size` may be NULL. NULL and errno on failure,
// EFBIG beyond `limit` bytes.
char *file_read(int fd, size_t limit, size_t *size);
// The same for `path`, relative to the directory `dir` or AT_FDCWD.
char *file_read_at(int dir, const char *path, size_t limit, size_t *size);

// Creates or replaces the file.
bool file_write(const char *path, const void *bytes, size_t size, struct error *err);

// Defines `name` and `name##_end` around the contents of `path`, which a zero byte follows.
#define EMBED_FILE(name, path)                                                           \
    __asm__(".pushsection .rodata\n.balign 16\n" #name ":\n.incbin \"" path "\"\n" #name \
            "_end:\n.byte 0\n.popsection");                                              \
    extern const char name[] __attribute__((visibility("hidden"))),                      \
        name##_end[] __attribute__((visibility("hidden")))

// Opens for reading what the O_PATH descriptor `path_fd` names, if it is a regular file: merely opening a
// device or a pipe that a target pointed us to could act on it, or block. Passes -1 and its errno on.
int file_reopen_regular(int path_fd);
// The same for a path.
int file_open_regular(const char *path);
