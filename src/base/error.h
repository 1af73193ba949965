// Errors are values. A function that can fail returns false or NULL and fills its `struct error`
// with one line that names the cause and, where there is one, the remedy.
#pragma once

#include <stdbool.h>

enum error_kind {
    ERROR_FAILED, // the work could not be done
    ERROR_USAGE,  // the user asked for something that makes no sense
    ERROR_AGAIN,  // the moment was wrong; the same call may work shortly
    ERROR_BUSY,   // the process cannot be stopped unharmed now, and we have waited long enough
    ERROR_GONE,   // the process has ended, or runs another program
    ERROR_PAUSE,  // it would stop the process for longer than --max-pause; the user may allow that
};

struct error {
    enum error_kind kind;
    char message[768];
};

// Each returns false, for `return error_set(...)`. The arguments may point into `err`.
bool error_set(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool error_usage(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool error_again(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool error_of_kind(struct error *err, enum error_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// Appends ": " and the text for errno, and keeps errno.
bool error_errno(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));
