#include "inject/stop.h"

#include "base/clock.h"
#include "base/map.h"
#include "inject/tracer.h"
#include "inject/x86_64/restart.h"
#include "proc/access.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <unistd.h>

#define STOP_PATIENCE_MS 500

bool thread_is_dead(const struct process *process, pid_t tid)
{
    struct process_stat stat;
    return !thread_stat(process, tid, &stat) || stat.state == 'Z' || stat.state == 'X';
}

// True also for a thread that has ended, with `*held` false.
static bool interrupt(const struct process *process, pid_t tid, bool *held, struct error *err)
{
    char path[32];
    snprintf(path, sizeof path, "task/%d", tid);
    *held = tracer_seize(tid);
    if (!*held && errno == EBUSY)
        return error_again(err, "pid %d is busy in an exec", process->pid);
    if (!*held)
        return errno == ESRCH || thread_is_dead(process, tid) || access_explain(process, err);
    // Seizing changes nothing; before doing more, see that the number has not gone to a stranger.
    *held = faccessat(process->dir, path, F_OK, 0) == 0 && ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0;
    return true;
}

bool stop_set_registers(const struct stopped_thread *thread)
{
    return ptrace(PTRACE_SETREGS, thread->tid, NULL, &thread->regs) == 0;
}

static bool fetch_registers(struct stopped_thread *thread, bool our_doing)
{
    if (ptrace(PTRACE_GETREGS, thread->tid, NULL, &thread->regs) != 0)
        return false;
    return !our_doing || !restart_instead_of_eintr(&thread->regs) || stop_set_registers(thread);
}

static bool refuse_unstoppable(const struct process *process, pid_t tid, struct error *err)
{
    struct process_stat stat;
    bool runnable = thread_stat(process, tid, &stat) && stat.state == 'R';
    return error_set(err, "thread %d of pid %d does not stop: it %s; try again later", tid, process->pid,
                     runnable ? "gets no CPU time, or is in a long system call"
                              : "waits in vfork or in uninterruptible I/O");
}

static bool await(struct stop *stop, pid_t tid, struct error *err)
{
    struct stopped_thread thread = {.tid = tid};
    for (int signal = 0;;) {
        enum tracee_event event = tracer_wait(tid, &signal);
        if (event == TRACEE_STOPPED || event == TRACEE_GROUP_STOPPED) {
            if (fetch_registers(&thread, event == TRACEE_STOPPED))
                vec_push(&stop->threads, thread);
            return true;
        }
        if (event == TRACEE_SIGNALLED) { // pass it on; any stop uses up our interrupt, so ask again
            fetch_registers(&thread, true);
            ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
            ptrace(PTRACE_CONT, tid, NULL, (void *)(long)signal);
        } else if (event == TRACEE_GONE || thread_is_dead(stop->process, tid)) {
            return true;
        }
        if (clock_now_ns() - stop->began_ns >
            STOP_PATIENCE_MS * NS_PER_MS + stop->threads.count * NS_PER_MS / 2)
            return refuse_unstoppable(stop->process, tid, err);
    }
}

// Waits for every thread that it interrupted even after a failure: each may need its call restarted.
static bool stop_threads(struct stop *stop, const pid_list *tids, struct error *err)
{
    scoped_vec pid_list held = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < tids->count; i++) {
        bool holding = false;
        ok = interrupt(stop->process, tids->items[i], &holding, err);
        if (holding)
            vec_push(&held, tids->items[i]);
    }
    vec_each (tid, &held)
        ok &= await(stop, *tid, err);
    return ok;
}

static bool check_alive(const struct stop *stop, struct error *err)
{
    return stop->threads.count || error_set(err, "pid %d has ended", stop->process->pid);
}

bool stop_one(struct stop *stop, const struct process *process, pid_t tid, struct error *err)
{
    *stop = (struct stop){.process = process, .began_ns = clock_now_ns()};
    if (!stop_threads(stop, &(pid_list){.items = &tid, .count = 1}, err))
        return false;
    return stop->threads.count || error_again(err, "thread %d has ended", tid);
}

// The list of threads can skip one while others end, so the kernel's count has the last word.
static bool holds_all(const struct stop *stop)
{
    struct process_stat stat;
    if (!process_stat(stop->process, &stat))
        return true;
    scoped_vec pid_list tids = {0};
    if (stat.threads != stop->threads.count)
        process_threads(stop->process, &tids);
    size_t dead = 0;
    vec_each (tid, &tids)
        dead += thread_is_dead(stop->process, *tid);
    return stat.threads <= stop->threads.count + dead;
}

bool stop_all(struct stop *stop, const struct process *process, struct error *err)
{
    *stop = (struct stop){.process = process};
    SCOPED(map_deinit) struct map seen = {0};
    do {
        scoped_vec pid_list tids = {0}, fresh = {0};
        process_threads(process, &tids);
        vec_each (tid, &tids)
            if (!map_get(&seen, (uint64_t)*tid))
                map_put(&seen, (uint64_t)*vec_push(&fresh, *tid), stop);
        stop->began_ns = stop->began_ns ?: clock_now_ns();
        if (!fresh.count && clock_now_ns() - stop->began_ns > STOP_PATIENCE_MS * NS_PER_MS)
            return error_again(err, "the threads of pid %d keep changing", process->pid);
        if (!stop_threads(stop, &fresh, err))
            return false;
    } while (!holds_all(stop));
    return check_alive(stop, err);
}

uint64_t stop_release(struct stop *stop)
{
    vec_each (thread, &stop->threads)
        ptrace(PTRACE_DETACH, thread->tid, NULL, NULL);
    uint64_t pause_ns = stop->threads.count ? clock_now_ns() - stop->began_ns : 0;
    vec_deinit(&stop->threads);
    return pause_ns;
}

static int compare_words(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

bool stop_shares_thread_pointers(const struct stop *stop)
{
    scoped_vec VEC(uint64_t) pointers = {0};
    vec_each (thread, &stop->threads)
        if (thread->regs.fs_base)
            vec_push(&pointers, thread->regs.fs_base);
    vec_sort(&pointers, compare_words);
    for (size_t i = 1; i < pointers.count; i++)
        if (pointers.items[i] == pointers.items[i - 1])
            return true;
    return false;
}
