#include "base/error.h"

#include "base/log.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void fill(struct error *err, enum error_kind kind, const char *format, va_list args)
{
    struct error filled = {.kind = kind};
    vsnprintf(filled.cause, sizeof filled.cause, format, args);
    *err = filled;
}

#define FILL(err, kind, format)        \
    do {                               \
        va_list args;                  \
        va_start(args, format);        \
        fill(err, kind, format, args); \
        va_end(args);                  \
    } while (0)

static bool logged(const struct error *err)
{
    log_line("failed: %s", err->cause);
    return false;
}

bool error_set(struct error *err, const char *format, ...)
{
    FILL(err, ERROR_FAILED, format);
    return logged(err);
}

bool error_usage(struct error *err, const char *format, ...)
{
    FILL(err, ERROR_USAGE, format);
    return logged(err);
}

bool error_again(struct error *err, const char *format, ...)
{
    FILL(err, ERROR_AGAIN, format);
    return logged(err);
}

bool error_of_kind(struct error *err, enum error_kind kind, const char *format, ...)
{
    FILL(err, kind, format);
    return logged(err);
}

bool error_errno(struct error *err, const char *format, ...)
{
    int number = errno;
    FILL(err, ERROR_FAILED, format);
    error_set(err, "%s: %s", err->cause, strerror(number));
    errno = number;
    return false;
}

bool error_cancelled(struct error *err)
{
    return error_of_kind(err, ERROR_CANCELLED, "cancelled");
}

bool error_remedy(struct error *err, const char *format, ...)
{
    struct error remedy;
    assert(err->kind != ERROR_NONE);
    FILL(&remedy, err->kind, format);
    snprintf(err->remedy, sizeof err->remedy, "%.*s", (int)sizeof err->remedy - 1, remedy.cause);
    return false;
}

bool error_wrap(struct error *err, const char *format, ...)
{
    struct error wrapped;
    if (err->kind == ERROR_CANCELLED)
        return false;
    FILL(&wrapped, err->kind == ERROR_AGAIN || err->kind == ERROR_NONE ? ERROR_FAILED : err->kind, format);
    memcpy(wrapped.remedy, err->remedy, sizeof wrapped.remedy);
    *err = wrapped;
    return false;
}

struct error_text error_text(const struct error *err)
{
    struct error_text line;
    snprintf(line.text, sizeof line.text, "%s%s%s", err->cause, *err->remedy ? "; " : "", err->remedy);
    return line;
}
