#include "inject/blocked.h"

#include "base/file.h"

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
    strtoull(next, &next, 16); // the stack pointer
    call->address = strtoull(next, NULL, 16);
    return true;
}

bool thread_is_dead(const struct process *process, pid_t tid)
{
    struct process_stat stat;
    return !thread_stat(process, tid, &stat) || stat.state == 'Z' || stat.state == 'X';
}
