#include "inject/blocked.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/progress.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#define TRANSFER_PATIENCE_MS 1000

bool thread_blocked_call(const struct process *process, pid_t tid, struct blocked_call *call)
{
    scoped_free char *path = xasprintf("task/%d/syscall", tid);
    scoped_free char *text = file_read_at(process->dir, path, KIB, NULL);
    char *next = text;
    if (!text || text[0] < '0' || text[0] > '9') // "running", or -1
        return false;
    call->number = strtol(text, &next, 10);
    for (size_t i = 0; i < COUNT_OF(call->args); i++)
        call->args[i] = strtoull(next, &next, 16);
    return true;
}

static bool is_transfer(const struct blocked_call *call)
{
    switch (call->number) {
    case SYS_write:
    case SYS_sendto:
        return call->args[2] > 1;
    case SYS_writev:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
        return true;
    case SYS_recvfrom:
        return call->args[3] & MSG_WAITALL;
    case SYS_recvmsg:
        return call->args[2] & MSG_WAITALL;
    default:
        return false;
    }
}

// It changes when the thread finishes a write, or has spent a tick in its own code.
static uint64_t thread_advance(const struct process *process, pid_t tid)
{
    scoped_free char *path = xasprintf("task/%d/io", tid);
    scoped_free char *io = file_read_at(process->dir, path, KIB, NULL);
    struct process_stat stat = {0};
    thread_stat(process, tid, &stat);
    return status_number(io, "syscw") + stat.user_ticks;
}

// Between its waits a transfer runs, and the kernel does not say what a running thread is in. So one that
// was seen in a transfer counts as still in it, until it has visibly moved on. `seen` holds its advance + 1.
static pid_t transferring_thread(const struct process *process, struct map *seen)
{
    scoped_vec pid_list tids = {0};
    process_threads(process, &tids);
    pid_t found = 0;
    vec_each (tid, &tids) {
        struct blocked_call call;
        uint64_t before = (uintptr_t)map_get(seen, (uint64_t)*tid);
        bool blocked = thread_blocked_call(process, *tid, &call);
        if (blocked && is_transfer(&call))
            map_put(seen, (uint64_t)(found = *tid), (void *)(thread_advance(process, *tid) + 1));
        else if (!blocked && before && before == thread_advance(process, *tid) + 1)
            found = *tid;
    }
    return found;
}

void stop_await_transfers(const struct process *process)
{
    SCOPED(map_deinit) struct map seen = {0};
    uint64_t deadline = clock_now_ms() + TRANSFER_PATIENCE_MS;
    for (pid_t tid; (tid = transferring_thread(process, &seen)); clock_sleep_us(1000)) {
        if (clock_now_ms() >= deadline) {
            progress_notice("thread %d stays blocked in a read or write; if that is half done, it will "
                            "return a short count",
                            tid);
            return;
        }
    }
}
