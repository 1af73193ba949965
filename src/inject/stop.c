#include "inject/stop.h"

#include "arch/restart.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/pause.h"
#include "inject/blocked.h"
#include "inject/hidden_call.h"
#include "inject/reentry.h"
#include "inject/seccomp.h"
#include "inject/tracer.h"
#include "inject/transfers/resume.h"
#include "inject/transfers/safe_moment.h"
#include "proc/access.h"
#include "proc/sharers.h"

#include <assert.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <unistd.h>

#define STOP_TIMEOUT_MS 500
#define STOP_TIMEOUT_MIN_MS 100 // whatever --max-pause says: on a busy machine a thread waits for a processor
#define THREAD_MS 0.05          // to stop one and let it go

struct interrupted {
    pid_t tid;
    struct blocked_call call; // just before, where the stop will not tell
};

// True also for a thread that has ended, with `*held` false.
static bool interrupt(const struct process *process, struct interrupted *thread, bool *held,
                      struct error *err)
{
    pid_t tid = thread->tid;
    char path[32];
    snprintf(path, sizeof path, "task/%d", tid);
    *held = tracer_seize(tid);
    if (!*held && errno == EBUSY)
        return error_again(err, "pid %d is busy in an exec", process->pid);
    if (!*held)
        return errno == ESRCH || thread_is_dead(process, tid) || access_explain(process, err);
    // Seizing changes nothing; before doing more, see that the tid has not been reused by another process.
    *held = faccessat(process->dir, path, F_OK, 0) == 0;
    if (*held && CPU_REWINDS_BEFORE_STOP)
        thread_blocked_call(process, tid, &thread->call);
    *held = *held && ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0;
    return true;
}

static bool mend_call(struct stop *stop, struct stopped_thread *thread)
{
    if (thread_is_kernel_worker(thread))
        return true;
    if (restart_instead_of_eintr(&thread->regs))
        return thread_set_registers(thread);
    if (restart_keeps_timeout(&thread->regs) &&
        !seccomp_allows_restart(thread->process, thread->tid, registers_pc(&thread->regs)))
        return reentry_start_over(thread);
    resume_cut_transfer(&stop->room, thread);
    return true;
}

static bool fetch_registers(struct stop *stop, struct stopped_thread *thread, const struct blocked_call *call,
                            bool stopped_by_us)
{
    if (!registers_get(&thread->regs, thread->tid))
        return false;
    hidden_call_recall(thread, call);
    return !stopped_by_us || mend_call(stop, thread);
}

static bool refuse_unstoppable(const struct process *process, pid_t tid, struct error *err)
{
    struct process_stat stat;
    bool runnable = thread_stat(process, tid, &stat) && stat.state == 'R';
    return error_set(err, "thread %d of pid %d does not stop: it %s", tid, process->pid,
                     runnable ? "gets no CPU time, or is in a long system call"
                              : "waits in vfork or in uninterruptible I/O") ||
           error_remedy(err, "try again later");
}

static bool is_overdue(const struct stop *stop)
{
    uint64_t timeout_ms = MAX(STOP_TIMEOUT_MIN_MS, MIN(STOP_TIMEOUT_MS, pause_limit_ms()));
    return clock_now_ns() - stop->began_ns > timeout_ms * NS_PER_MS + stop->threads.count * NS_PER_MS / 2;
}

static bool await(struct stop *stop, struct stopped_thread thread, const struct blocked_call *call,
                  struct error *err)
{
    pid_t tid = thread.tid;
    for (int signal = 0;;) {
        enum tracee_event event = tracer_wait(tid, &signal);
        if (event == TRACEE_STOPPED || event == TRACEE_GROUP_STOPPED) {
            stop->was_stopped |= event == TRACEE_GROUP_STOPPED;
            if (fetch_registers(stop, &thread, call, event == TRACEE_STOPPED))
                vec_push(&stop->threads, thread);
            return true;
        }
        if (event == TRACEE_SIGNALLED) {  // pass it on; any stop uses up our interrupt, so ask again
            if (!CPU_REWINDS_BEFORE_STOP) // there, a call that we rewind would hide the signal from the
                                          // program
                fetch_registers(stop, &thread, call, true);
            ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
            ptrace(PTRACE_CONT, tid, NULL, (void *)(long)signal);
        } else if (event == TRACEE_GONE || thread_is_dead(thread.process, tid)) {
            return true;
        }
        if (is_overdue(stop))
            return refuse_unstoppable(thread.process, tid, err);
    }
}

// Waits for every thread that it interrupted even after a failure: each may need its call restarted.
static bool stop_threads(struct stop *stop, const struct process *process, const pid_list *tids,
                         struct error *err)
{
    scoped_vec VEC(struct interrupted) held = {0};
    assert(tracer_is_in_job());
    bool ok = true;
    for (size_t i = 0; ok && i < tids->count; i++) {
        bool holding = false;
        struct interrupted thread = {.tid = tids->items[i]};
        ok = interrupt(process, &thread, &holding, err);
        if (holding)
            vec_push(&held, thread);
    }
    size_t first = stop->threads.count;
    vec_each (thread, &held)
        ok &=
            await(stop, (struct stopped_thread){.process = process, .tid = thread->tid}, &thread->call, err);
    for (size_t i = first; i < stop->threads.count; i++)
        if (hidden_call_find(stop, &stop->threads.items[i]))
            mend_call(stop, &stop->threads.items[i]);
    return ok;
}

static bool stop_thread(struct stop *stop, pid_t tid, struct error *err)
{
    stop->began_ns = clock_now_ns();
    if (!stop_threads(stop, stop->process, &(pid_list){.items = &tid, .count = 1}, err))
        return false;
    return stop->threads.count || error_again(err, "thread %d has ended", tid);
}

// A core file's pid may be another process's by now.
static bool is_open(const struct process *process, struct error *err)
{
    return process->dir >= 0 || error_of_kind(err, ERROR_GONE, "pid %d is no running process", process->pid);
}

bool stop_one(struct stop *stop, const struct process *process, pid_t tid, struct error *err)
{
    *stop = (struct stop){.process = process};
    return is_open(process, err) &&
           safe_moment_await(&stop->room, process, &(pid_list){.items = &tid, .count = 1}, err) &&
           stop_thread(stop, tid, err);
}

// The list of threads can skip one while others end, so the kernel's count has the last word.
static bool holds_all(const struct process *process, size_t held)
{
    struct process_stat stat;
    if (!process_stat(process, &stat))
        return true;
    scoped_vec pid_list tids = {0};
    if (stat.threads != held)
        process_threads(process, &tids);
    size_t dead = 0;
    vec_each (tid, &tids)
        dead += thread_is_dead(process, *tid);
    return stat.threads <= held + dead;
}

static bool stop_process(struct stop *stop, const struct process *process, struct error *err)
{
    SCOPED(map_deinit) struct map seen = {0};
    size_t first = stop->threads.count;
    do {
        scoped_vec pid_list tids = {0}, fresh = {0};
        process_threads(process, &tids);
        vec_each (tid, &tids)
            if (!map_get(&seen, (uint64_t)*tid))
                map_put(&seen, (uint64_t)*vec_push(&fresh, *tid), stop);
        stop->began_ns = stop->began_ns ?: clock_now_ns();
        if (!fresh.count && is_overdue(stop))
            return error_again(err, "the threads of pid %d keep changing", process->pid);
        if (!stop_threads(stop, process, &fresh, err))
            return false;
    } while (!holds_all(process, stop->threads.count - first));
    return true;
}

// A sharer that has run another program since it was found, as after a vfork, has memory of its own.
static bool stop_sharer(struct stop *stop, pid_t pid, struct error *err)
{
    struct process process;
    pid_t member = stop->threads.items[0].tid;
    size_t first = stop->threads.count;
    if (!sharers_match(member, pid) || !process_open(&process, pid, err))
        return true;
    struct process *sharer = *vec_push(&stop->sharers, xmalloc(sizeof *sharer));
    *sharer = process;
    return stop_process(stop, sharer, err) &&
           (stop->threads.count == first || sharers_match(member, stop->threads.items[first].tid) ||
            error_again(err, "the processes that share the memory of pid %d keep changing",
                        stop->process->pid));
}

static bool await_safe_moment(struct stop *stop, struct error *err)
{
    scoped_vec pid_list tids = {0};
    process_threads(stop->process, &tids);
    return safe_moment_await(&stop->room, stop->process, &tids, err);
}

bool stop_all(struct stop *stop, const struct process *process, struct error *err)
{
    *stop = (struct stop){.process = process};
    scoped_vec struct sharer_search search = {0};
    if (!is_open(process, err) || !sharers_find(&search, process, err) || !await_safe_moment(stop, err) ||
        !stop_process(stop, process, err))
        return false;
    if (!stop_volunteer(stop))
        return process_lost(process, err);
    for (size_t i = 0; sharers_find(&search, process, err) && i < search.found.count; i++)
        if (!stop_sharer(stop, search.found.items[i], err))
            return false;
    return true;
}

// A process that a signal had stopped wakes at the detach, only to stop again. Until then it looks alive.
static void await_group_stop(const struct process *process)
{
    uint64_t deadline_ms = clock_now_ms() + STOP_TIMEOUT_MIN_MS;
    struct process_stat stat;
    while (process_stat(process, &stat) && stat.state == 'R' && clock_now_ms() < deadline_ms)
        clock_sleep_us(200);
}

static void let_go(struct stopped_thread *thread)
{
    reentry_finish(thread);
    ptrace(PTRACE_DETACH, thread->tid, NULL, NULL);
}

uint64_t stop_release(struct stop *stop)
{
    resume_room_deinit(&stop->room);
    vec_each (thread, &stop->threads)
        let_go(thread);
    uint64_t pause_ns = stop->threads.count ? clock_now_ns() - stop->began_ns : 0;
    if (stop->threads.count)
        log_line("%zu threads of pid %d were stopped for %.3f ms", stop->threads.count, stop->process->pid,
                 (double)pause_ns / NS_PER_MS);
    if (stop->was_stopped && stop->threads.count)
        await_group_stop(stop->process);
    vec_deinit(&stop->threads);
    vec_each (sharer, &stop->sharers) {
        process_close(*sharer);
        free(*sharer);
    }
    vec_deinit(&stop->sharers);
    return pause_ns;
}

bool stop_check_length(const struct process *process, struct error *err)
{
    struct process_stat stat = {0};
    process_stat(process, &stat);
    scoped_free char *subject = xasprintf("pid %d, with its %lu threads,", process->pid, stat.threads);
    return pause_check(subject, (double)stat.threads * THREAD_MS, err);
}

static bool run_briefly(struct stop *stop, size_t index, struct error *err)
{
    struct stopped_thread *thread = &stop->threads.items[index];
    struct stop one = {.process = thread->process};
    let_go(thread);
    clock_sleep_us(20);
    bool ok = stop_thread(&one, thread->tid, err);
    *thread = one.threads.count ? one.threads.items[0] : stop->threads.items[--stop->threads.count];
    vec_deinit(&one.threads);
    resume_room_deinit(&one.room);
    return ok;
}

static bool check_no_new_thread(const struct stop *stop, struct error *err)
{
    size_t own = 0;
    vec_each (thread, &stop->threads)
        own += thread->process == stop->process;
    return holds_all(stop->process, own) ||
           error_again(err, "the threads of pid %d keep changing", stop->process->pid);
}

bool stop_move_out(struct stop *stop, thread_test *is_inside, const void *context, const char *what,
                   uint64_t timeout_ms, struct error *err)
{
    uint64_t deadline_ms = clock_now_ms() + timeout_ms;
    bool nudged = false;
    scoped_free bool *is_out = xcalloc(stop->threads.count + 1, sizeof *is_out);
    // They take turns, since one may be waiting for a lock that another holds.
    for (bool again = true; again; nudged |= again) {
        again = false;
        for (size_t i = 0, count; i < (count = stop->threads.count); i++) {
            if (is_out[i] || (is_out[i] = !is_inside(context, &stop->threads.items[i])))
                continue;
            if (clock_now_ms() > deadline_ms)
                return error_again(err, "thread %d stays inside %s", stop->threads.items[i].tid, what) ||
                       error_remedy(err, "if it is stopped, continue it first");
            if (!run_briefly(stop, i, err))
                return false;
            again = true;
            is_out[i] = stop->threads.count < count && is_out[count - 1]; // it ended; the last took its place
        }
    }
    return !nudged || check_no_new_thread(stop, err);
}

// A thread that is in no system call has the least to lose if we die while we have it.
struct stopped_thread *stop_volunteer(const struct stop *stop)
{
    struct stopped_thread *best = NULL;
    vec_each (thread, &stop->threads) {
        if (thread->process != stop->process || thread_is_kernel_worker(thread))
            continue;
        if (!registers_in_syscall(&thread->regs) && registers_survive_syscall(&thread->regs))
            return thread;
        if (!best || (!registers_in_syscall(&best->regs) && registers_in_syscall(&thread->regs)))
            best = thread;
    }
    return best;
}

static int compare_words(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

bool stop_shares_thread_pointers(const struct stop *stop)
{
    scoped_vec VEC(uint64_t) pointers = {0};
    vec_each (thread, &stop->threads)
        if (registers_thread_pointer(&thread->regs) && !thread_is_kernel_worker(thread))
            vec_push(&pointers, registers_thread_pointer(&thread->regs));
    vec_sort(&pointers, compare_words);
    for (size_t i = 1; i < pointers.count; i++)
        if (pointers.items[i] == pointers.items[i - 1])
            return true;
    return false;
}

// While an old call runs, there is no need to stop anything to know it.
static bool erase_old_stubs(const struct remote_access *access, struct error *err)
{
    scoped_stop struct stop stop = {0};
    return remote_check_threads(access, &(struct stop){.process = access->process}, err) &&
           stop_all(&stop, access->process, err) && remote_erase_old_stubs(access, &stop, err);
}

bool stop_one_to_borrow(struct stop *stop, const struct remote_access *access, pid_t tid, struct error *err)
{
    return (!remote_has_old_stub(access) || erase_old_stubs(access, err)) &&
           stop_one(stop, access->process, tid, err);
}
