#include "inject/blocked.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/progress.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#define TRANSFER_PATIENCE_MS 1000
#define MOVED_ON_TICKS 3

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

// Between its waits a transfer runs, and the kernel does not say what a running thread is in. So one that
// was seen in a transfer counts as still in it, until it has visibly moved on.
struct transfer {
    pid_t tid;
    bool counted; // its end shows in the thread's count of writes; that of a socket call does not
    uint64_t writes, user_ticks;
};

typedef VEC(struct transfer) transfer_list;

static struct transfer transfer_now(const struct process *process, pid_t tid, long call)
{
    scoped_free char *path = xasprintf("task/%d/io", tid);
    scoped_free char *io = file_read_at(process->dir, path, KIB, NULL);
    struct process_stat stat = {0};
    thread_stat(process, tid, &stat);
    return (struct transfer){.tid = tid,
                             .counted =
                                 io && (call == SYS_write || call == SYS_writev || call == SYS_sendfile),
                             .writes = status_number(io, "syscw"),
                             .user_ticks = stat.user_ticks};
}

// The kernel shares a thread's time out between user and system by an old ratio, so the user's part also
// creeps up inside a call.
static bool has_moved_on(const struct process *process, const struct transfer *before)
{
    struct transfer now = transfer_now(process, before->tid, -1);
    return now.writes != before->writes ||
           (!before->counted && now.user_ticks >= before->user_ticks + MOVED_ON_TICKS);
}

static const struct transfer *transfer_of(const transfer_list *transfers, pid_t tid)
{
    vec_each (transfer, transfers)
        if (transfer->tid == tid)
            return transfer;
    return NULL;
}

// Replaces those of the last look with those that are under way now.
static void look_for_transfers(const struct process *process, transfer_list *transfers)
{
    scoped_vec transfer_list last = *transfers;
    scoped_vec pid_list tids = {0};
    *transfers = (transfer_list){0};
    process_threads(process, &tids);
    vec_each (tid, &tids) {
        struct blocked_call call;
        const struct transfer *before = transfer_of(&last, *tid);
        bool blocked = thread_blocked_call(process, *tid, &call);
        if (blocked && is_transfer(&call))
            vec_push(transfers, transfer_now(process, *tid, call.number));
        else if (!blocked && before && !has_moved_on(process, before))
            vec_push(transfers, *before);
    }
}

void stop_await_transfers(const struct process *process)
{
    scoped_vec transfer_list transfers = {0};
    uint64_t deadline = clock_now_ms() + TRANSFER_PATIENCE_MS;
    for (; look_for_transfers(process, &transfers), transfers.count; clock_sleep_us(1000)) {
        if (clock_now_ms() >= deadline) {
            progress_notice("thread %d stays blocked in a read or write; if that is half done, it will "
                            "return a short count",
                            transfers.items[0].tid);
            return;
        }
    }
}
