#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void fill(struct error *err, enum error_kind kind, const char *format, va_list args)
{
    struct error filled = {.kind = kind};
    vsnprintf(filled.message, sizeof filled.message, format, args);
    *err = filled;
}

#define FILL(err, kind, format)        \
    do {                               \
        va_list args;                  \
        va_start(args, format);        \
        fill(err, kind, format, args); \
        va_end(args);                  \
    } while (0)

bool error_set(struct error *err, const char *format, ...)
{
    FILL(err, ERROR_FAILED, format);
    return false;
}

bool error_usage(struct error *err, const char *format, ...)
{
    FILL(err, ERROR_USAGE, format);
    return false;
}

bool error_again(struct error *err, const char *format, ...)
{
    FILL(err, ERROR_AGAIN, format);
    return false;
}

bool error_of_kind(struct error *err, enum error_kind kind, const char *format, ...)
{
    FILL(err, kind, format);
    return false;
}

bool error_errno(struct error *err, const char *format, ...)
{
    int cause = errno;
    FILL(err, ERROR_FAILED, format);
    error_set(err, "%s: %s", err->message, strerror(cause));
    errno = cause;
    return false;
}
