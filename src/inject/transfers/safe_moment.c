#include "inject/transfers/safe_moment.h"

#include "base/clock.h"
#include "base/file.h"
#include "inject/hidden_call.h"
#include "inject/transfers/resume_plan.h"

#include <fcntl.h>

#define TIMEOUT_MS 1000
#define POLL_US 100
#define QUIET_MS 50 // after such a transfer, in case another follows
// The kernel names only the call of a thread that is asleep. So one that runs is watched until we catch it
// asleep, or until it has worked for a while without sleeping.
#define WATCH_MS 50
#define WORK_MS 2
#define KERNEL_TICKS 5 // that tell where a thread spends its time

struct watched_thread {
    pid_t tid;
    bool transfers; // it has been seen in a transfer that we could not finish
    uint64_t until_ns;
    uint64_t sleeps, cpu_time_ns; // when it was first seen running
    uint64_t transfer_cpu_ns;     // when it was last seen in a transfer; 0 before
};

// Where a hidden call cannot be checked, a transfer can be finished only if the thread sleeps in it until the
// stop.
static const char *watch_transfer(const struct process *process, struct watched_thread *thread)
{
    uint64_t before_ns = thread->transfer_cpu_ns;
    thread->transfer_cpu_ns = thread_cpu_time_ns(process, thread->tid) + 1;
    if (!before_ns) {
        thread->transfers = true;
        thread->until_ns = clock_now_ns() + QUIET_MS * NS_PER_MS;
    }
    return before_ns && before_ns != thread->transfer_cpu_ns
               ? "on this processor, with its sandbox or this kernel, it must be at rest"
               : NULL;
}

static const char *obstacle_of(struct resume_room *room, const struct process *process,
                               struct watched_thread *thread, const struct blocked_call *call)
{
    struct resume_plan plan;
    scoped_memory struct memory memory = {0};
    if (!transfer_can_be_cut(call->syscall.number) ||
        !memory_open(&memory, process, O_RDONLY, ERROR_LOGGED) ||
        !resume_plan_blocked(&plan, room, &memory, process, thread->tid, call))
        return NULL;
    return plan.transfer.obstacle
               ?: hidden_call_can_be_checked(process) ? NULL
                                                      : watch_transfer(process, thread);
}

static uint64_t count_sleeps(const struct process *process, pid_t tid)
{
    scoped_free char *path = xasprintf("task/%d/status", tid);
    scoped_free char *status = file_read_at(process->dir, path, MIB, NULL);
    return status_number(status, "voluntary_ctxt_switches");
}

static bool needs_watching(const struct process *process, struct watched_thread *thread, bool asleep)
{
    if (thread->transfers)
        return clock_now_ns() < thread->until_ns;
    if (asleep)
        return false;
    uint64_t cpu_time_ns = thread_cpu_time_ns(process, thread->tid);
    if (!thread->until_ns) {
        thread->until_ns = clock_now_ns() + WATCH_MS * NS_PER_MS;
        thread->sleeps = count_sleeps(process, thread->tid);
        thread->cpu_time_ns = cpu_time_ns;
    }
    return clock_now_ns() < thread->until_ns && (cpu_time_ns < thread->cpu_time_ns + WORK_MS * NS_PER_MS ||
                                                 count_sleeps(process, thread->tid) != thread->sleeps);
}

// As in one long copy after another.
static bool stays_in_kernel(const struct process *process, pid_t tid)
{
    struct process_stat first, now;
    if (!thread_stat(process, tid, &first) || first.state != 'R' || first.system_ticks <= first.user_ticks ||
        hidden_call_can_be_checked(process))
        return false;
    uint64_t sleeps = count_sleeps(process, tid), deadline_ms = clock_now_ms() + TIMEOUT_MS;
    while (thread_stat(process, tid, &now) && count_sleeps(process, tid) == sleeps &&
           now.user_ticks - first.user_ticks <= 1 && clock_now_ms() < deadline_ms) {
        if (now.system_ticks - first.system_ticks >= KERNEL_TICKS)
            return true;
        clock_sleep_us(1000);
    }
    return false;
}

static bool check_running_threads(const struct process *process, const pid_list *tids, struct error *err)
{
    for (size_t i = 0; CPU_REWINDS_BEFORE_STOP && i < tids->count; i++)
        if (stays_in_kernel(process, tids->items[i]))
            return error_of_kind(
                       err, ERROR_BUSY,
                       "thread %d of pid %d stays in system calls that never sleep; a stop could cut "
                       "one short, and on this processor, with its sandbox or this kernel, we could not "
                       "finish it",
                       tids->items[i], process->pid) ||
                   error_remedy(err, "try again when it has ended, or give --allow-short-transfers");
    return true;
}

bool safe_moment_await(struct resume_room *room, const struct process *process, const pid_list *tids,
                       struct error *err)
{
    if (resume_room_accepts_short_counts())
        return true;
    if (!check_running_threads(process, tids, err))
        return false;
    uint64_t deadline_ms = clock_now_ms() + TIMEOUT_MS;
    scoped_vec VEC(struct watched_thread) watched = {0};
    for (size_t i = 0; i < tids->count; i++)
        vec_push(&watched, (struct watched_thread){.tid = tids->items[i]});
    while (watched.count) {
        size_t kept = 0;
        vec_each (thread, &watched) {
            struct blocked_call call;
            bool blocked = thread_blocked_call(process, thread->tid, &call);
            const char *obstacle = blocked ? obstacle_of(room, process, thread, &call) : NULL;
            if (obstacle && clock_now_ms() > deadline_ms)
                return error_of_kind(err, ERROR_BUSY,
                                     "thread %d of pid %d is in a transfer that a stop would cut short, and "
                                     "that we could not finish: %s",
                                     thread->tid, process->pid, obstacle) ||
                       error_remedy(err, "try again when it has ended, or give --allow-short-transfers");
            if (obstacle) {
                thread->transfers = true;
                thread->until_ns = clock_now_ns() + QUIET_MS * NS_PER_MS;
            }
            if (needs_watching(process, thread, !call.running))
                watched.items[kept++] = *thread;
        }
        watched.count = kept;
        if (kept)
            clock_sleep_us(POLL_US);
    }
    return true;
}
