#include "inject/transfers/safe_moment.h"

#include "base/clock.h"
#include "base/file.h"
#include "inject/transfers/resume_plan.h"

#include <fcntl.h>

#define TIMEOUT_MS 1000
#define POLL_US 100
#define QUIET_MS 50 // after such a transfer, in case another follows
// The kernel names only the call of a thread that is asleep. So one that runs is watched until we catch it
// asleep, or until it has worked for a while without sleeping.
#define WATCH_MS 50
#define WORK_MS 2

struct watched_thread {
    pid_t tid;
    bool transfers; // it has been seen in a transfer that we could not finish
    uint64_t until_ns;
    uint64_t sleeps, cpu_time_ns; // when it was first seen running
};

static bool waived;

void safe_moment_waive(void)
{
    waived = true;
}

static const char *obstacle_of(struct resume_room *room, const struct process *process, pid_t tid,
                               const struct blocked_call *call)
{
    struct resume_plan plan;
    scoped_memory struct memory memory = {0};
    return transfer_can_be_cut(call->syscall.number) &&
                   memory_open(&memory, process, O_RDONLY, ERROR_LOGGED) &&
                   resume_plan_blocked(&plan, room, &memory, process, tid, call)
               ? plan.transfer.obstacle
               : NULL;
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

bool safe_moment_await(struct resume_room *room, const struct process *process, const pid_list *tids,
                       struct error *err)
{
    uint64_t deadline_ms = clock_now_ms() + TIMEOUT_MS;
    scoped_vec VEC(struct watched_thread) watched = {0};
    for (size_t i = 0; !waived && i < tids->count; i++)
        vec_push(&watched, (struct watched_thread){.tid = tids->items[i]});
    while (watched.count) {
        size_t kept = 0;
        vec_each (thread, &watched) {
            struct blocked_call call;
            bool blocked = thread_blocked_call(process, thread->tid, &call);
            const char *obstacle = blocked ? obstacle_of(room, process, thread->tid, &call) : NULL;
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
