#include "memory/scan_step.h"

#include "base/clock.h"
#include "base/progress.h"

#include <signal.h>

static uint64_t current_deadline_ns;

void scan_set_deadline(uint64_t deadline_ns)
{
    current_deadline_ns = deadline_ns;
}

bool scan_is_overdue(void)
{
    return current_deadline_ns && clock_now_ns() > current_deadline_ns;
}

bool scan_step(const char *what, uint64_t done, uint64_t total)
{
    sigset_t pending;
    sigpending(&pending);
    return progress_step(what, done, total) && !scan_is_overdue() && !sigismember(&pending, SIGINT) &&
           !sigismember(&pending, SIGTERM) && !sigismember(&pending, SIGHUP) &&
           !sigismember(&pending, SIGTSTP);
}
