#include "proc/access.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>
#include <unistd.h>

int access_yama_scope(void)
{
    scoped_free char *text = file_read_at(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", KIB, NULL);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

bool access_capable(int capability)
{
    scoped_free char *status = file_read_at(AT_FDCWD, "/proc/self/status", MIB, NULL);
    const char *mask = status_field(status, "CapEff");
    return mask && (strtoull(mask, NULL, 16) >> capability & 1);
}

static bool explain_tracer(pid_t pid, pid_t tracer, struct error *err)
{
    scoped_free char *path = xasprintf("/proc/%d/comm", tracer);
    scoped_free char *name = file_read_at(AT_FDCWD, path, KIB, NULL);
    return error_set(err, "pid %d is already traced by %.*s (pid %d)", pid,
                     name ? (int)strcspn(name, "\n") : 1, name ? name : "?", tracer) ||
           error_remedy(err, "detach that first");
}

bool access_explain(const struct process *process, struct error *err)
{
    pid_t pid = process->pid;
    scoped_free char *status = process_read_file(process, "status");
    if (!status || process_has_ended(process))
        return process_lost(process, err);
    if (status_number(status, "TracerPid"))
        return explain_tracer(pid, (pid_t)status_number(status, "TracerPid"), err);
    int yama = access_yama_scope();
    if (yama >= 3)
        return error_set(err, "kernel.yama.ptrace_scope is 3, which forbids all tracing until the next boot");
    if (access_capable(CAP_SYS_PTRACE) && !access_capable(CAP_DAC_OVERRIDE) &&
        status_number(status, "Uid") != getuid())
        return error_set(err, "the memory of pid %d belongs to another user (uid %lu)", pid,
                         status_number(status, "Uid")) ||
               error_remedy(err, "run meminspect as that user, or with CAP_DAC_OVERRIDE too");
    if (access_capable(CAP_SYS_PTRACE))
        return error_set(err, "the kernel refuses to let us trace pid %d", pid) ||
               error_remedy(err, "check SELinux, AppArmor and our own seccomp filter, and that it is not in "
                                 "an outer user namespace");
    if (status_number(status, "Uid") != getuid())
        return error_set(err, "pid %d belongs to another user (uid %lu)", pid,
                         status_number(status, "Uid")) ||
               error_remedy(err, "run meminspect %s",
                            getuid()
                                ? "with sudo"
                                : "as that user (docker exec --user), or in a container with CAP_SYS_PTRACE");
    scoped_close int auxv = process_open_file(process, "auxv", O_RDONLY);
    if (auxv >= 0 && yama > 0)
        return error_set(err, "Yama (kernel.yama.ptrace_scope = %d) keeps you from tracing pid %d", yama,
                         pid) ||
               error_remedy(err, "run meminspect with sudo, or start the program with `meminspect run`");
    return error_set(err,
                     "pid %d is not open to you: it changed its credentials, holds capabilities or asked not "
                     "to be dumped",
                     pid) ||
           error_remedy(err, "run meminspect with sudo");
}

int access_open_memory(const struct process *process, int flags, struct error *err)
{
    int fd = process_open_file(process, "mem", flags);
    if (fd < 0 && (errno == EACCES || errno == EPERM || errno == ESRCH || errno == ENOENT))
        access_explain(process, err);
    else if (fd < 0)
        error_errno(err, "cannot open /proc/%d/mem", process->pid);
    return fd;
}
