// Errors are values. A function that can fail returns false or NULL and fills its `struct error`:
//
//     return error_set(err, "pid %d is held by tracer %d", pid, tracer) ||
//            error_remedy(err, "detach that first");
//
// Code branches on the kind, never on the text. Every error also goes to the log.
#pragma once

#include <stdbool.h>

enum error_kind {
    ERROR_NONE,      // no error: the struct is zero-initialised
    ERROR_FAILED,    // the work could not be done
    ERROR_USAGE,     // the user asked for something that makes no sense
    ERROR_AGAIN,     // the moment was wrong; the same call may work shortly
    ERROR_BUSY,      // the process cannot be stopped unharmed now, and we have waited long enough
    ERROR_GONE,      // the process has ended, or runs another program
    ERROR_PAUSE,     // it would stop the process for longer than --max-pause; the user may allow that
    ERROR_CANCELLED, // the user cancelled the command
};

struct error {
    enum error_kind kind;
    char cause[640];
    char remedy[256]; // what the user can do; may be ""
};

// For a call whose failure is ignored. `--verbose` still shows it.
#define ERROR_LOGGED (&(struct error){0})

#define ERROR_FORMAT(position) __attribute__((format(printf, position, position + 1)))

// Each sets the cause, and returns false. The arguments may point into `err`.
bool error_set(struct error *err, const char *format, ...) ERROR_FORMAT(2);
bool error_usage(struct error *err, const char *format, ...) ERROR_FORMAT(2);
bool error_again(struct error *err, const char *format, ...) ERROR_FORMAT(2);
bool error_of_kind(struct error *err, enum error_kind kind, const char *format, ...) ERROR_FORMAT(3);
// Appends ": " and the text for errno, and keeps errno.
bool error_errno(struct error *err, const char *format, ...) ERROR_FORMAT(2);
bool error_cancelled(struct error *err);

// These add to an error that is set, and return false.
bool error_remedy(struct error *err, const char *format, ...) ERROR_FORMAT(2);
// Rewords the cause, usually with `err->cause` as an argument. Keeps the remedy, and any kind but
// ERROR_AGAIN.
bool error_wrap(struct error *err, const char *format, ...) ERROR_FORMAT(2);

struct error_text {
    char text[sizeof(struct error)];
};

// One line for the user: the cause, a semicolon, and the remedy.
struct error_text error_text(const struct error *err);
