#include "inject/tracer.h"

#include "base/clock.h"
#include "base/log.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// The starting thread sends this every few milliseconds, to end the job's blocking waits.
#define KICK (SIGRTMIN + 1)
#define KICK_MS 10
#define SEIZE_KICKS 5

struct run {
    tracer_job *job;
    void *context;
    struct error *err;
    bool ok;
    pid_t tid;
    sem_t done;
};

static __thread sigjmp_buf *volatile seize_escape;
static __thread volatile int seize_kicks;

// An exec holds a lock that PTRACE_SEIZE needs, while it waits for us to reap the threads that it killed.
// The request restarts itself after any signal, so the only way out is a jump.
static void on_kick(int signal)
{
    (void)signal;
    if (seize_escape && ++seize_kicks == SEIZE_KICKS)
        siglongjmp(*seize_escape, 1);
}

bool tracer_seize(pid_t tid)
{
    sigjmp_buf escape;
    if (sigsetjmp(escape, 0)) {
        seize_escape = NULL;
        errno = EBUSY;
        return false;
    }
    seize_kicks = 0;
    seize_escape = &escape;
    // With this option a system call stop is no real SIGTRAP, which the target would get if we died.
    long result = ptrace(PTRACE_SEIZE, tid, NULL, (void *)PTRACE_O_TRACESYSGOOD);
    seize_escape = NULL;
    return result == 0;
}

enum tracee_event tracer_wait(pid_t tid, int *signal)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)tid, &info, WEXITED | WSTOPPED | WNOWAIT | __WALL | __WNOTHREAD) != 0)
        return errno == EINTR ? TRACEE_RUNNING : TRACEE_GONE;
    if (info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED)
        return TRACEE_GONE; // its parent hears of it when the job ends
    *signal = info.si_status & 0xff;
    if (info.si_status >> 8 == PTRACE_EVENT_STOP)
        return *signal == SIGTRAP ? TRACEE_STOPPED : TRACEE_GROUP_STOPPED;
    return *signal == (SIGTRAP | 0x80) ? TRACEE_AT_SYSCALL : TRACEE_SIGNALLED;
}

static __thread bool in_job;

bool tracer_is_in_job(void)
{
    return in_job;
}

void tracer_set_urgent(bool urgent)
{
    if (urgent || sched_getscheduler(0) == SCHED_FIFO)
        pthread_setschedparam(pthread_self(), urgent ? SCHED_FIFO : SCHED_OTHER,
                              &(struct sched_param){.sched_priority = urgent});
}

static void *run_job(void *argument)
{
    in_job = true;
    struct run *run = argument;
    sigset_t kick;
    sigemptyset(&kick);
    sigaddset(&kick, KICK);
    pthread_sigmask(SIG_UNBLOCK, &kick, NULL);
    // Where we may, go before the threads that we wake: they would keep us from letting the others go.
    tracer_set_urgent(true);
    run->tid = gettid();
    run->ok = run->job(run->context, run->err);
    sem_post(&run->done);
    return NULL;
}

// Not pthread_clockjoin_np(): ThreadSanitizer does not know it, and would see a race in all that a job
// writes.
static void supervise(pthread_t thread, struct run *run)
{
    for (;;) {
        uint64_t until = clock_now_ns() + KICK_MS * NS_PER_MS;
        struct timespec deadline = {.tv_sec = (time_t)(until / NS_PER_S),
                                    .tv_nsec = (long)(until % NS_PER_S)};
        if (sem_clockwait(&run->done, CLOCK_MONOTONIC, &deadline) == 0)
            break;
        pthread_kill(thread, KICK);
    }
    pthread_join(thread, NULL);
    // The join returns a moment before the kernel lets go of the thread's tracees.
    while (tgkill(getpid(), run->tid, 0) == 0)
        clock_sleep_us(20);
}

bool tracer_run(tracer_job *job, void *context, struct error *err)
{
    sigaction(KICK, &(struct sigaction){.sa_handler = on_kick, .sa_flags = SA_NODEFER}, NULL);
    // Ctrl-Z must wait: stopped half-way, we would keep the target stopped too.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    struct run run = {.job = job, .context = context, .err = err};
    sem_init(&run.done, 0, 0);
    pthread_t thread;
    log_hold();
    int failure = pthread_create(&thread, NULL, run_job, &run);
    if (!failure)
        supervise(thread, &run);
    sem_destroy(&run.done);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    log_release();
    return failure ? error_set(err, "cannot start a thread: %s", strerror(failure)) : run.ok;
}

bool tracer_retry(tracer_job *job, void *context, uint64_t timeout_ms, struct error *err)
{
    uint64_t deadline = clock_now_ms() + timeout_ms;
    for (uint64_t break_us = 200; !tracer_run(job, context, err);
         break_us += break_us < 20000 ? break_us / 2 : 0) {
        if (err->kind != ERROR_AGAIN || clock_now_ms() >= deadline)
            return false;
        clock_sleep_us(break_us);
    }
    return true;
}
