#include "symbols/debuginfod.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/program.h"
#include "base/progress.h"

#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMEOUT_MS 5000
#define CACHE_TIMEOUT_MS 200 // once a server has been slow: enough to look in the cache

bool debuginfod_is_set(void)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    return urls && *urls;
}

static void *reap(void *finder)
{
    waitpid((pid_t)(intptr_t)finder, NULL, 0);
    return NULL;
}

// It goes on downloading into the cache. The thread takes no signal, which would be the front end's.
static void reap_later(pid_t finder)
{
    sigset_t all;
    pthread_attr_t attributes;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_create(&(pthread_t){0}, &attributes, reap, (void *)(intptr_t)finder);
    pthread_attr_destroy(&attributes);
}

int debuginfod_fetch(const char *what, const char *build_id, const char *name)
{
    static bool slow;
    pid_t finder = 0;
    scoped_close int answer =
        debuginfod_is_set()
            ? program_start((const char *[]){"debuginfod-find", what, build_id, NULL}, &finder)
            : -1;
    if (answer < 0)
        return -1;
    log_line("asking debuginfod for %s, build ID %s", name, build_id);
    uint64_t began = clock_now_ms(), timeout = slow ? CACHE_TIMEOUT_MS : TIMEOUT_MS;
    while (poll(&(struct pollfd){.fd = answer, .events = POLLIN}, 1, 20) <= 0) {
        if (!progress_step("asking debuginfod", clock_now_ms() - began, timeout) ||
            clock_now_ms() - began > timeout) {
            slow = true;
            reap_later(finder);
            progress_notice(
                "debuginfod has not sent the symbols of %s yet; if they come, the next run will have them",
                name);
            return -1;
        }
    }
    scoped_free char *path = file_read(answer, PATH_MAX, NULL);
    waitpid(finder, NULL, 0);
    if (path)
        path[strcspn(path, "\n")] = '\0';
    return path && *path ? file_open_regular(path) : -1;
}
