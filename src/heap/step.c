#include "heap/step.h"

#include "base/progress.h"

#include <signal.h>

bool heap_step(const char *what, uint64_t done, uint64_t total)
{
    sigset_t pending;
    sigpending(&pending);
    return progress_step(what, done, total) && !sigismember(&pending, SIGINT) &&
           !sigismember(&pending, SIGTERM) && !sigismember(&pending, SIGHUP) &&
           !sigismember(&pending, SIGTSTP);
}
