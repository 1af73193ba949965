#include "jvm/hotspot/confinement.h"

#include "inject/remote.h"
#include "inject/stop.h"
#include "inject/tracer.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define NONE UINT64_MAX // no descriptor

struct filter_check {
    struct modules *modules;
    bool ignore_seccomp;
};

// Borrowing a thread tries the calls in a child of it.
static bool probe_filter(const struct filter_check *check, const struct syscall_plan *plan, struct error *err)
{
    SCOPED(remote_access_deinit) struct remote_access access = {0};
    scoped_stop struct stop stop = {0};
    scoped_remote struct remote remote = {0};
    return remote_access_init(&access, check->modules, check->ignore_seccomp, err) &&
           stop_one_to_borrow(&stop, &access, access.process->pid, err) &&
           remote_begin(&remote, &access, &stop, stop_volunteer(&stop), plan, err);
}

static bool check_filter(void *context, struct error *err)
{
    const struct filter_check *check = context;
    const struct process *process = check->modules->process;
    struct syscall calls[] = {
        SYSCALL(socket, AF_UNIX, SOCK_STREAM),
        SYSCALL(socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC),
        SYSCALL(bind, NONE),
        SYSCALL(listen, NONE),
        SYSCALL(accept, NONE),
        SYSCALL(getsockopt, NONE, SOL_SOCKET, SO_PEERCRED),
        SYSCALL(shutdown, NONE, SHUT_RDWR),
        SYSCALL(mmap, 0, 0, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE, NONE),
        SYSCALL(connect, NONE),
        SYSCALL(sendto, NONE, 0, 0, MSG_NOSIGNAL),
        SYSCALL(recvfrom, NONE),
#ifdef SYS_poll // newer processors have only the general forms
        SYSCALL(chmod, 0, 0600),
        SYSCALL(chown, 0),
        SYSCALL(rename, 0),
        SYSCALL(unlink, 0),
        SYSCALL(poll, 0),
#else
        SYSCALL(fchmodat, NONE, 0, 0600),
        SYSCALL(fchownat, NONE),
        SYSCALL(renameat, NONE),
        SYSCALL(unlinkat, NONE),
        SYSCALL(ppoll, 0, 0, 1),
#endif
        SYSCALL(eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    struct syscall_plan plan = {.calls = {.items = calls, .count = COUNT_OF(calls)}};
    scoped_stop struct stop stop = {0};
    SCOPED(seccomp_deinit) struct seccomp seccomp = {0};
    if (!stop_one(&stop, process, process->pid, err) ||
        !seccomp_load(&seccomp, process, process->pid, check->ignore_seccomp, err))
        return false;
    stop_release(&stop);
    return seccomp.knowledge == SECCOMP_ALIKE ? probe_filter(check, &plan, err)
                                              : seccomp_check(&seccomp, &plan, 0, err);
}

bool confinement_allows(struct modules *modules, bool ignore_seccomp, struct error *err)
{
    scoped_free char *status = process_read_file(modules->process, "status");
    return status_number(status, "Seccomp") == SECCOMP_MODE_DISABLED ||
           tracer_run(check_filter,
                      &(struct filter_check){.modules = modules, .ignore_seccomp = ignore_seccomp}, err);
}
