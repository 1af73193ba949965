// Standard output and error, exit statuses, and the signals that ask us to end.
#pragma once

#include "base/error.h"
#include "export/format.h"

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_LEAK = 3,
};

// Sends notices to standard error, and makes a closed pipe an error instead of a signal.
void console_init(void);
// From now on SIGINT, SIGTERM, SIGHUP and SIGQUIT cancel the work in hand, so that we can detach.
void console_catch_signals(void);
// The signal that was caught, or 0.
int console_signal(void);

// One line on standard error, made safe for a terminal.
void console_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
// Asks on the terminal, and is true only for a yes. Where there is no terminal, it is false at once.
bool console_confirm(const char *question);
// Prints the error, and returns its exit status.
int console_fail(const struct error *err);
// The same for wrong usage.
int console_usage(const char *message);

struct console_output {
    FILE *file;
    enum format format;
    bool used; // a blank line goes between tables
};

// False if the output cannot be written. It says why, unless the reader has merely gone.
bool console_flush(const struct console_output *output);
// Prints a command's table and notes, or with `failure` its error. False if the output cannot be written.
bool console_print(struct console_output *output, const struct table *table, const struct error *failure);
