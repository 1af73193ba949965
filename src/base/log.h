// --verbose: what is tried, and every error, on standard error. It is safe from any thread, and keeps errno.
#pragma once

void log_enable(void);
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Between these, lines wait in memory: a write may block while a target is stopped, and would spoil the
// screen. They nest.
void log_hold(void);
void log_release(void);
