#include "base/log.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/vec.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

#define HELD_LINES_MAX 10000 // beyond it, the older half goes

static struct {
    pthread_mutex_t lock;
    _Atomic uint64_t began_ns; // 0 unless --verbose is on
    unsigned holds;
    VEC(char *) held;
    size_t lost;
} verbose = {.lock = PTHREAD_MUTEX_INITIALIZER};

void log_enable(void)
{
    verbose.began_ns = clock_now_ns();
}

// Call with the lock held. Unlocks before writing, so that a full pipe cannot block a tracer thread.
static void flush_and_unlock(void)
{
    scoped_vec __typeof__(verbose.held) lines = {0};
    size_t lost = 0;
    if (!verbose.holds) {
        lines = verbose.held;
        lost = verbose.lost;
        verbose.held = (__typeof__(lines)){0};
        verbose.lost = 0;
    }
    pthread_mutex_unlock(&verbose.lock);
    if (lost)
        fprintf(stderr, "meminspect: [%zu earlier lines are left out]\n", lost);
    vec_each (line, &lines) {
        fputs(*line, stderr);
        free(*line);
    }
}

static void drop_older_half(void)
{
    size_t gone = verbose.held.count / 2;
    for (size_t i = 0; i < gone; i++)
        free(verbose.held.items[i]);
    verbose.held.count -= gone;
    memmove(verbose.held.items, verbose.held.items + gone, verbose.held.count * sizeof(char *));
    verbose.lost += gone;
}

void log_line(const char *format, ...)
{
    if (!verbose.began_ns)
        return;
    int number = errno;
    va_list args;
    va_start(args, format);
    scoped_free char *raw = xvasprintf(format, args);
    va_end(args);
    scoped_free char *text = text_printable(raw);
    char *line =
        xasprintf("meminspect: [%9.6f] %s\n", (double)(clock_now_ns() - verbose.began_ns) / NS_PER_S, text);
    pthread_mutex_lock(&verbose.lock);
    if (verbose.held.count == HELD_LINES_MAX)
        drop_older_half();
    vec_push(&verbose.held, line);
    flush_and_unlock();
    errno = number;
}

void log_hold(void)
{
    pthread_mutex_lock(&verbose.lock);
    verbose.holds++;
    pthread_mutex_unlock(&verbose.lock);
}

void log_release(void)
{
    int number = errno;
    pthread_mutex_lock(&verbose.lock);
    assert(verbose.holds);
    verbose.holds--;
    flush_and_unlock();
    errno = number;
}
