#include "base/progress.h"

#include "base/memory.h"

#include <stdatomic.h>

static struct progress_listener current;
static atomic_bool cancelled, refused;
static bool (*_Atomic guard)(void);

void progress_listen(struct progress_listener listener)
{
    current = listener;
}

bool progress_guard(bool (*may_go_on)(void))
{
    guard = may_go_on;
    return atomic_exchange(&refused, false);
}

bool progress_step(const char *what, uint64_t done, uint64_t total)
{
    if (current.step)
        current.step(current.context, what, done, total);
    bool (*may_go_on)(void) = guard;
    if (may_go_on && !refused && !may_go_on())
        refused = true;
    return !progress_cancelled();
}

void progress_notice(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    scoped_free char *text = xvasprintf(format, args);
    va_end(args);
    if (current.notice)
        current.notice(current.context, text);
}

void progress_cancel(void)
{
    cancelled = true;
}

void progress_resume(void)
{
    cancelled = false;
}

bool progress_cancelled(void)
{
    return cancelled || refused;
}
