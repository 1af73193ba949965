#include "inject/probe.h"

#include "arch/syscall_stub.h"
#include "inject/child.h"
#include "proc/kernel.h"

#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

// Before Linux 5.16, a signal that dumps core kills every process that shares the memory.
static bool may_share_memory(void)
{
    return kernel_is_at_least("5.16");
}

// With a limit of 1 the kernel does not even pipe a core to a handler.
static void forbid_core(pid_t pid)
{
    if (prlimit(pid, RLIMIT_CORE, &(struct rlimit){1, 1}, NULL) != 0)
        prlimit(pid, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL);
}

// What is harmless in a child of our own could unmap or close something of the target's. These arguments make
// every call fail, or do nothing.
static struct syscall disarmed(struct syscall call)
{
    call.args[0] = UINT64_MAX;
    if (call.number == SYS_mmap || call.number == SYS_eventfd2)
        call.args[1] = UINT64_MAX;
    return call;
}

// A filter that kills or traps lets the call return, with SIGSYS pending.
static bool survives(const struct probe *probe, const struct process *child, struct syscall call)
{
    uint64_t result;
    if (call.number == SYS_clone) // it was made by one
        return true;
    if (!probe->call(probe->context, child->pid, probe->code + clone_code_copy_call, disarmed(call), &result,
                     ERROR_LOGGED))
        return false;
    scoped_free char *status = process_read_file(child, "status");
    const char *pending = status_field(status, "SigPnd");
    return pending && !(strtoull(pending, NULL, 16) >> (SIGSYS - 1) & 1);
}

bool probe_run(const struct probe *probe, const struct syscall_plan *plan, size_t *survived,
               struct error *err)
{
    uint64_t flags = CLONE_FILES | CLONE_PTRACE | (may_share_memory() ? CLONE_VM : 0), inner_pid = 0, result;
    SCOPED(process_close) struct process child = {.dir = -1, .pidfd = -1};
    if (!probe->call(probe->context, 0, probe->code, SYSCALL(clone, flags), &inner_pid, err))
        return false;
    if ((int64_t)inner_pid < 0)
        return error_set(err, "pid %d cannot make a child in which to try its seccomp filter: %s",
                         probe->process->pid, strerror((int)-inner_pid)) ||
               error_remedy(err, "run meminspect on the host, where root can read the filter");
    if (!child_open(probe->process, inner_pid, &child, err))
        return false;
    forbid_core(child.pid);
    struct syscall reap = SYSCALL(wait4, inner_pid, 0, __WCLONE | WNOHANG);
    bool may_reap = child_await_stop(&child) && survives(probe, &child, reap);
    for (*survived = 0; may_reap && *survived < plan->calls.count; ++*survived)
        if (!survives(probe, &child, plan->calls.items[*survived]))
            break;
    child_end(&child);
    return may_reap ? probe->call(probe->context, 0, probe->parent_code, reap, &result, err)
                    : error_set(err, "the seccomp filter of pid %d would kill it for wait4, which we need",
                                probe->process->pid);
}
