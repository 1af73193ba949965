// How slow work talks to whichever front end runs it, and learns that the user has cancelled.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress_listener {
    // `total` is 0 when unknown. Called often: keep it cheap. May be NULL.
    void (*step)(void *context, const char *what, uint64_t done, uint64_t total);
    // Something to know now, not with the result: "the target will stop for about 2 s". May be NULL.
    void (*notice)(void *context, const char *text);
    void *context;
};

void progress_listen(struct progress_listener listener);

// Makes each progress_step() call `may_go_on`, and cancel the work when that returns false. NULL removes the
// guard. Returns whether the previous guard cancelled the work.
bool progress_guard(bool (*may_go_on)(void));

// False once cancelled: undo what needs undoing and fail.
bool progress_step(const char *what, uint64_t done, uint64_t total);
void progress_notice(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Safe from any thread and from a signal handler. The front end that cancels also resumes.
void progress_cancel(void);
void progress_resume(void);
bool progress_cancelled(void);
