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

struct suspect {
    pid_t tid;
    bool transfers; // it has been seen in one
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

static bool needs_watching(const struct process *process, struct suspect *suspect, bool asleep)
{
    if (suspect->transfers)
        return clock_now_ns() < suspect->until_ns;
    if (asleep)
        return false;
    uint64_t cpu_time_ns = thread_cpu_time_ns(process, suspect->tid);
    if (!suspect->until_ns) {
        suspect->until_ns = clock_now_ns() + WATCH_MS * NS_PER_MS;
        suspect->sleeps = count_sleeps(process, suspect->tid);
        suspect->cpu_time_ns = cpu_time_ns;
    }
    return clock_now_ns() < suspect->until_ns && (cpu_time_ns < suspect->cpu_time_ns + WORK_MS * NS_PER_MS ||
                                                  count_sleeps(process, suspect->tid) != suspect->sleeps);
}

bool safe_moment_await(struct resume_room *room, const struct process *process, const pid_list *tids,
                       struct error *err)
{
    uint64_t deadline_ms = clock_now_ms() + TIMEOUT_MS;
    scoped_vec VEC(struct suspect) suspects = {0};
    for (size_t i = 0; !waived && i < tids->count; i++)
        vec_push(&suspects, (struct suspect){.tid = tids->items[i]});
    while (suspects.count) {
        size_t kept = 0;
        vec_each (suspect, &suspects) {
            struct blocked_call call;
            bool blocked = thread_blocked_call(process, suspect->tid, &call);
            const char *obstacle = blocked ? obstacle_of(room, process, suspect->tid, &call) : NULL;
            if (obstacle && clock_now_ms() > deadline_ms)
                return error_of_kind(err, ERROR_BUSY,
                                     "thread %d of pid %d is in a transfer that a stop would cut short, and "
                                     "that we could not finish: %s",
                                     suspect->tid, process->pid, obstacle) ||
                       error_remedy(err, "try again when it has ended, or give --allow-short-transfers");
            if (obstacle) {
                suspect->transfers = true;
                suspect->until_ns = clock_now_ns() + QUIET_MS * NS_PER_MS;
            }
            if (needs_watching(process, suspect, !call.running))
                suspects.items[kept++] = *suspect;
        }
        suspects.count = kept;
        if (kept)
            clock_sleep_us(POLL_US);
    }
    return true;
}
