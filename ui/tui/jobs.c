#include "tui/jobs.h"

#include "base/clock.h"
#include "base/progress.h"
#include "cli/console.h"
#include "tui/terminal.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define IDLE_MS 200

typedef VEC(struct job *) job_list;

static struct bridge {
    bool open;
    void (*screen)(void);
    void (*forget)(struct target *target);
    int wake_core, wake_screen;

    // Under `lock`.
    job_list waiting, finished;
    struct job *running;
    struct jobs_progress progress;
    struct jobs_news news;
    struct target *leaving; // the core waits until the screen has let go of it
    bool screen_ended;
} bridge;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t let_go = PTHREAD_COND_INITIALIZER;

static void unlock(pthread_mutex_t **held)
{
    pthread_mutex_unlock(*held);
}

#define LOCK_SCOPE() \
    SCOPED(unlock) __attribute__((unused)) pthread_mutex_t *held = (pthread_mutex_lock(&lock), &lock)

static void drain(int wake)
{
    eventfd_read(wake, &(eventfd_t){0});
}

static void on_step(void *context, const char *what, uint64_t done, uint64_t total)
{
    (void)context;
    LOCK_SCOPE();
    memccpy(bridge.progress.what, what, '\0', sizeof bridge.progress.what - 1);
    bridge.progress.done = done;
    bridge.progress.total = total;
}

static void on_notice(void *context, const char *text)
{
    (void)context;
    LOCK_SCOPE();
    free(bridge.news.notice);
    bridge.news.notice = xstrdup(text);
    eventfd_write(bridge.wake_screen, 1);
}

static struct job *start_next(void)
{
    LOCK_SCOPE();
    if (!bridge.waiting.count || bridge.screen_ended)
        return NULL;
    bridge.running = bridge.waiting.items[0];
    memmove(bridge.waiting.items, bridge.waiting.items + 1, --bridge.waiting.count * sizeof(struct job *));
    bridge.running->ran = !bridge.running->cancelled;
    return bridge.running;
}

static void finish(struct job *job)
{
    LOCK_SCOPE();
    vec_push(&bridge.finished, job);
    bridge.running = NULL;
    bridge.progress = (struct jobs_progress){0};
    progress_resume();
    eventfd_write(bridge.wake_screen, 1);
}

static bool run_next(void)
{
    struct job *job = start_next();
    if (!job)
        return false;
    uint64_t began = clock_now_ms();
    on_step(NULL, job->what, 0, 0);
    if (job->ran)
        job->run(job);
    job->took_ms = clock_now_ms() - began;
    finish(job);
    return true;
}

static bool goes_on(const struct inspection *inspection)
{
    LOCK_SCOPE();
    if (console_signal() || (inspection && inspection->quitting)) {
        bridge.news.ending = true;
        eventfd_write(bridge.wake_screen, 1);
    }
    return !bridge.news.ending && !bridge.screen_ended;
}

static void serve(struct inspection *inspection)
{
    while (goes_on(inspection)) {
        drain(bridge.wake_core);
        int timeout_ms = run_next() ? 0 : IDLE_MS;
        if (inspection)
            inspection_poll(inspection, bridge.wake_core, (uint64_t)timeout_ms);
        else
            poll(&(struct pollfd){.fd = bridge.wake_core, .events = POLLIN}, 1, timeout_ms);
    }
}

static void *run_screen(void *unused)
{
    bridge.screen();
    LOCK_SCOPE();
    bridge.screen_ended = true;
    progress_cancel();
    pthread_cond_signal(&let_go);
    eventfd_write(bridge.wake_core, 1);
    return unused;
}

// Signals that end or stop us must go to the core, which knows when they have to wait.
static bool start_screen(pthread_t *thread, struct error *err)
{
    static const int for_core[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCHLD, SIGUSR1, SIGUSR2};
    sigset_t blocked, before;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(for_core); i++)
        sigaddset(&blocked, for_core[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int failure = pthread_create(thread, NULL, run_screen, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !failure || error_set(err, "cannot start a thread: %s", strerror(failure));
}

static void complete(job_list *jobs)
{
    vec_each (job, jobs)
        (*job)->done(*job);
    vec_deinit(jobs);
}

bool jobs_run(struct inspection *inspection, void (*screen)(void), void (*forget)(struct target *target),
              struct error *err)
{
    scoped_close int wake_core = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    scoped_close int wake_screen = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_core < 0 || wake_screen < 0)
        return error_errno(err, "cannot make an eventfd");
    if (!terminal_open(wake_screen, err))
        return false;
    bridge = (struct bridge){
        .open = true, .screen = screen, .forget = forget, .wake_core = wake_core, .wake_screen = wake_screen};
    progress_listen((struct progress_listener){.step = on_step, .notice = on_notice});
    pthread_t thread;
    bool started = start_screen(&thread, err);
    if (started) {
        serve(inspection);
        pthread_join(thread, NULL);
    }
    complete(&bridge.finished);
    complete(&bridge.waiting);
    free(bridge.news.notice);
    bridge.open = false;
    terminal_close();
    console_init();
    progress_resume();
    return started;
}

void jobs_send(struct job *job)
{
    LOCK_SCOPE();
    job->sent_ms = clock_now_ms();
    vec_push(&bridge.waiting, job);
    eventfd_write(bridge.wake_core, 1);
}

bool jobs_cancel(struct job *job)
{
    LOCK_SCOPE();
    job = job ?: bridge.running;
    if (!job || job->cancelled)
        return false;
    if (job == bridge.running)
        progress_cancel();
    return job->cancelled = true;
}

static void release(struct target *target)
{
    bridge.forget(target);
    LOCK_SCOPE();
    vec_each (job, &bridge.waiting)
        (*job)->cancelled |= (*job)->target == target;
    bridge.leaving = NULL;
    pthread_cond_signal(&let_go);
}

struct jobs_news jobs_wait(int timeout_ms)
{
    struct pollfd fds[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                           {.fd = bridge.wake_screen, .events = POLLIN}};
    poll(fds, COUNT_OF(fds), timeout_ms);
    drain(bridge.wake_screen);

    pthread_mutex_lock(&lock);
    struct jobs_news news = bridge.news;
    job_list finished = bridge.finished;
    struct target *leaving = bridge.leaving;
    bridge.news = (struct jobs_news){.ending = news.ending};
    bridge.finished = (job_list){0};
    pthread_mutex_unlock(&lock);

    complete(&finished);
    if (leaving)
        release(leaving);
    news.ending |= (fds[0].revents & (POLLHUP | POLLERR | POLLNVAL)) != 0;
    return news;
}

struct jobs_progress jobs_progress(void)
{
    LOCK_SCOPE();
    struct jobs_progress progress = bridge.progress;
    const struct job *oldest = bridge.running ?: bridge.waiting.count ? bridge.waiting.items[0] : NULL;
    progress.waited_ms = oldest ? clock_now_ms() - oldest->sent_ms + 1 : 0;
    return progress;
}

static void ticked(struct inspection *inspection)
{
    (void)inspection;
    LOCK_SCOPE();
    bridge.news.ticked = true;
    if (bridge.open)
        eventfd_write(bridge.wake_screen, 1);
}

static void forget(struct target *target)
{
    LOCK_SCOPE();
    if (!bridge.open)
        return;
    bridge.leaving = target;
    eventfd_write(bridge.wake_screen, 1);
    while (bridge.leaving && !bridge.screen_ended)
        pthread_cond_wait(&let_go, &lock);
}

static const struct extension screen_extension = {.stage = STAGE_SCREEN, .ticked = ticked, .forget = forget};
REGISTER(extensions, screen_extension);
