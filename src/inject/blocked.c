#include "inject/blocked.h"

#include "base/file.h"

bool thread_blocked_call(const struct process *process, pid_t tid, struct blocked_call *call)
{
    scoped_free char *path = xasprintf("task/%d/syscall", tid);
    scoped_free char *text = file_read_at(process->dir, path, KIB, NULL);
    char *next = text;
    call->running = text && text[0] == 'r';
    if (!text || text[0] < '0' || text[0] > '9') // "running", or -1
        return false;
    call->syscall.number = strtol(text, &next, 10);
    for (size_t i = 0; i < COUNT_OF(call->syscall.args); i++)
        call->syscall.args[i] = strtoull(next, &next, 16);
    call->stack_pointer = strtoull(next, &next, 16);
    call->address = strtoull(next, NULL, 16);
    return true;
}

bool thread_is_dead(const struct process *process, pid_t tid)
{
    struct process_stat stat;
    return !thread_stat(process, tid, &stat) || stat.state == 'Z' || stat.state == 'X';
}

uint64_t thread_cpu_time_ns(const struct process *process, pid_t tid)
{
    scoped_free char *path = xasprintf("task/%d/schedstat", tid);
    scoped_free char *text = file_read_at(process->dir, path, KIB, NULL);
    return text ? strtoull(text, NULL, 10) : 0;
}
