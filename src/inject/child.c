#include "inject/child.h"

#include "base/clock.h"
#include "inject/tracer.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

bool child_open(const struct process *parent, uint64_t inner_pid, struct process *child, struct error *err)
{
    scoped_vec pid_list pids = {0};
    process_children(parent, &pids);
    vec_each (pid, &pids) {
        if (!process_open(child, *pid, err))
            continue;
        scoped_free char *status = process_read_file(child, "status");
        if (status_number(status, "TracerPid") == (uint64_t)gettid() &&
            ((uint64_t)process_inner_pid(child) == inner_pid ||
             !process_shares_namespace(parent, child, "ns/pid")))
            return true;
        process_close(child);
    }
    return error_set(err, "the copy of pid %d was killed", parent->pid);
}

bool child_await_stop(const struct process *child)
{
    uint64_t deadline_ms = clock_now_ms() + CHILD_TIMEOUT_MS;
    int signal = 0;
    enum tracee_event event;
    while ((event = tracer_wait(child->pid, &signal)) == TRACEE_RUNNING && clock_now_ms() < deadline_ms)
        continue;
    return event != TRACEE_GONE;
}

void child_end(const struct process *child)
{
    uint64_t deadline_ms = clock_now_ms() + CHILD_TIMEOUT_MS;
    // While we trace it, the number cannot go to another process.
    if (child_await_stop(child))
        kill(child->pid, SIGKILL);
    siginfo_t info = {0};
    while (waitid(P_PID, (id_t)child->pid, &info, WEXITED | __WALL | __WNOTHREAD) != 0 && errno == EINTR &&
           clock_now_ms() < deadline_ms)
        continue;
}
