// A process that is calm or allocates flat out, and always turns over a cache of a fixed size.
// "busy" and "calm" switch; "keep KIB" keeps that much more, and "release" frees it all. "leak" loses 10 KB
// in each millisecond from then on. "fork" starts a busy child, and answers with its pid.
#include "target.h"

#include <poll.h>
#include <signal.h>
#include <time.h>

#define CACHE_ENTRIES 2000
#define KEPT_BYTES 1024
#define LEAKED_BYTES 10000

static bool busy, leaking;
static void **kept;

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

NOINLINE static void one_millisecond(void)
{
    static void *cache[CACHE_ENTRIES];
    static size_t next;
    for (int i = 0; i < 4; i++, next = (next + 1) % CACHE_ENTRIES) {
        free(cache[next]);
        cache[next] = malloc(200); // @cache
    }
    if (leaking)
        memset(keep(malloc(LEAKED_BYTES)), 1, LEAKED_BYTES); // @leak
}

static void work(void)
{
    static long done_ms;
    for (done_ms = done_ms ?: now_ms() - CACHE_ENTRIES; done_ms < now_ms(); done_ms++)
        one_millisecond();
    for (size_t i = 0; busy && i < 10000; i++)
        free(keep(malloc(16 + i % 8 * 16))); // @churn
}

NOINLINE static void keep_more(long count)
{
    while (count--) {
        void **block = malloc(KEPT_BYTES); // @kept
        *block = kept;
        kept = block;
    }
}

static void release(void)
{
    for (void **next; kept; kept = next) {
        next = *kept;
        free(kept);
    }
}

static pid_t fork_busy_child(void)
{
    pid_t child = fork();
    if (child)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (busy = true;;)
        work();
}

int main(void)
{
    work();
    ready();
    for (;;) {
        work();
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, busy ? 0 : 1) <= 0)
            continue;
        const char *command = next_command();
        long kib = 0;
        if (!command)
            return 0;
        busy = is(command, "busy") || (busy && !is(command, "calm"));
        leaking |= is(command, "leak");
        if (sscanf(command, "keep %ld", &kib) == 1)
            keep_more(kib);
        if (is(command, "release"))
            release();
        say("%d", is(command, "fork") ? fork_busy_child() : 0);
    }
}
