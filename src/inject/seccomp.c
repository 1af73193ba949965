#include "inject/seccomp.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define HOST_PID_NAMESPACE 0xeffffffcU // its inode, which the kernel fixes

static bool read_programs(struct seccomp *seccomp, pid_t tid)
{
    for (unsigned long index = 0;; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, NULL);
        if (length < 0)
            return errno == ENOENT && index > 0;
        struct seccomp_program *program =
            vec_push(&seccomp->programs, (struct seccomp_program){.length = (size_t)length});
        program->code = xcalloc(program->length, sizeof *program->code);
        if (ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, program->code) != length)
            return false;
    }
}

bool seccomp_has_as_many_filters(const char *status, const char *our_status)
{
    if (status_number(our_status, "Seccomp") != SECCOMP_MODE_FILTER)
        return false;
    if (status_field(status, "Seccomp_filters"))
        return status_number(status, "Seccomp_filters") == status_number(our_status, "Seccomp_filters");
    // To add a filter takes no_new_privs, which cannot be unset, or CAP_SYS_ADMIN.
    const char *bound = status_field(status, "CapBnd");
    return status_field(status, "NoNewPrivs") && !status_number(status, "NoNewPrivs") && bound &&
           !(strtoull(bound, NULL, 16) >> CAP_SYS_ADMIN & 1);
}

static bool is_in_container(const struct process *process)
{
    struct stat namespace;
    return fstatat(process->dir, "ns/pid", &namespace, 0) == 0 && namespace.st_ino != HOST_PID_NAMESPACE;
}

// With as many filters as we have, a process of our own container has the runtime's, and so do we. One of
// another container usually has the same profile, but may have been given its own.
static enum seccomp_knowledge compare_with_ours(const struct process *process, const char *status)
{
    scoped_free char *our_status = file_read_at(AT_FDCWD, "/proc/thread-self/status", MIB, NULL);
    scoped_free char *our_cgroup = file_read_at(AT_FDCWD, "/proc/self/cgroup", MIB, NULL);
    scoped_free char *cgroup = process_read_file(process, "cgroup");
    if (!cgroup || !our_cgroup || !seccomp_has_as_many_filters(status, our_status))
        return SECCOMP_WAIVED;
    return strcmp(cgroup, our_cgroup) == 0 ? SECCOMP_INHERITED
           : is_in_container(process)      ? SECCOMP_ALIKE
                                           : SECCOMP_WAIVED;
}

bool seccomp_is_alike(const struct process *process)
{
    scoped_free char *status = process_read_file(process, "status");
    return status && status_number(status, "Seccomp") == SECCOMP_MODE_FILTER &&
           compare_with_ours(process, status) == SECCOMP_ALIKE;
}

static bool are_we_unconfined_root(void)
{
    return !geteuid() && prctl(PR_GET_SECCOMP) <= 0;
}

bool seccomp_can_be_checked(const struct process *process)
{
    scoped_free char *status = process_read_file(process, "status");
    uint64_t mode = status_number(status, "Seccomp");
    return mode == SECCOMP_MODE_DISABLED ||
           (mode == SECCOMP_MODE_FILTER &&
            (are_we_unconfined_root() || compare_with_ours(process, status) == SECCOMP_INHERITED));
}

static bool refuse_unread(const struct process *process, struct error *err)
{
    error_set(err,
              "pid %d has a seccomp filter that only an unconfined root can read, and it might "
              "kill the process for our calls",
              process->pid);
    bool confined = prctl(PR_GET_SECCOMP) > 0 || !geteuid();
    return error_remedy(err, "%s, or --ignore-seccomp if you know that it does not",
                        confined ? "use sudo on the host, a privileged container" : "use sudo");
}

// A kernel that is built without this request says EINVAL for every thread. ns_last_pid comes with the same
// option.
bool seccomp_surely_has_no_filter(pid_t tid)
{
    static int supported = -1;
    if (supported < 0)
        supported = access("/proc/sys/kernel/ns_last_pid", F_OK) == 0;
    return supported && ptrace(PTRACE_SECCOMP_GET_FILTER, tid, 0, NULL) < 0 && errno == EINVAL;
}

uint64_t seccomp_count_filters(const struct process *process, pid_t tid)
{
    scoped_free char *path = xasprintf("task/%d/status", tid);
    scoped_free char *status = file_read_at(process->dir, path, MIB, NULL);
    uint64_t mode = status_number(status, "Seccomp");
    return mode == SECCOMP_MODE_STRICT ? UINT64_MAX
                                       : MAX(status_number(status, "Seccomp_filters"), mode != 0);
}

bool seccomp_load(struct seccomp *seccomp, const struct process *process, pid_t tid, bool ignore,
                  struct error *err)
{
    *seccomp = (struct seccomp){.pid = process->pid};
    scoped_free char *path = xasprintf("task/%d/status", tid);
    scoped_free char *status = file_read_at(process->dir, path, MIB, NULL);
    if (!status)
        return process_lost(process, err);
    uint64_t mode = status_number(status, "Seccomp");
    if (mode == SECCOMP_MODE_DISABLED)
        return true;
    if (mode == SECCOMP_MODE_STRICT)
        return error_set(
                   err,
                   "pid %d is in strict seccomp mode, where any system call that we inject would kill it",
                   process->pid) ||
               error_remedy(err, "the read-only reports still work");
    enum seccomp_knowledge knowledge =
        read_programs(seccomp, tid) ? SECCOMP_READ : compare_with_ours(process, status);
    // To try another container's filter takes a `clone`, and that may be a call for which it kills.
    if ((knowledge == SECCOMP_WAIVED || knowledge == SECCOMP_ALIKE) && !ignore)
        return refuse_unread(process, err);
    seccomp->knowledge = knowledge;
    return true;
}

void seccomp_deinit(struct seccomp *seccomp)
{
    vec_each (program, &seccomp->programs)
        free(program->code);
    vec_deinit(&seccomp->programs);
}

static bool refuse(const struct seccomp *seccomp, const struct syscall *call, bool fatal, struct error *err)
{
    return error_set(err, "the seccomp filter of pid %d %s %s, which we need", seccomp->pid,
                     fatal ? "would kill or trap it for" : "denies", call->name) ||
           error_remedy(err, "the read-only reports still work");
}

bool seccomp_check_exact(const struct seccomp *seccomp, const struct syscall *call, uint64_t ip,
                         struct error *err)
{
    struct seccomp_data data = {.nr = (int)call->number, .arch = CPU_AUDIT_ARCH, .instruction_pointer = ip};
    memcpy(data.args, call->args, sizeof data.args);
    for (size_t i = 0; seccomp->knowledge == SECCOMP_READ && i < seccomp->programs.count; i++) {
        uint32_t action = seccomp_evaluate(&seccomp->programs.items[i], &data) & SECCOMP_RET_ACTION_FULL;
        if (!seccomp_action_allows(action))
            return refuse(seccomp, call, action != SECCOMP_RET_ERRNO, err);
    }
    return true;
}

// Makes the calls in a child, and says how many it survived. With these arguments most fail, harmlessly.
static size_t preflight(const struct syscall_plan *plan)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return 0;
    pid_t child = _Fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        vec_each (call, &plan->calls) {
            const uint64_t *args = call->args;
            syscall(call->number, args[0], args[1], args[2], args[3], args[4], args[5]);
            if (write(ends[1], "", 1) != 1)
                break;
        }
        _exit(0);
    }
    close(ends[1]);
    size_t survived = 0;
    free(file_read(ends[0], MIB, &survived));
    close(ends[0]);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return survived;
}

bool seccomp_check(const struct seccomp *seccomp, const struct syscall_plan *plan, uint64_t ip,
                   struct error *err)
{
    bool like_ours = seccomp->knowledge == SECCOMP_INHERITED || seccomp->knowledge == SECCOMP_ALIKE;
    size_t survived = like_ours ? preflight(plan) : plan->calls.count;
    if (survived && survived == plan->calls.count && seccomp->probe &&
        !seccomp->probe(seccomp->prober, plan, &survived, err))
        return false;
    if (survived < plan->calls.count)
        return refuse(seccomp, &plan->calls.items[survived], true, err);
    vec_each (call, &plan->calls)
        if (!seccomp_check_exact(seccomp, call, ip, err))
            return false;
    return true;
}

bool seccomp_allows_restart(const struct process *process, pid_t tid, uint64_t ip)
{
    static int ours_allows = -1; // a trial takes a fork, and a stop may ask for thousands of threads
    struct syscall call = SYSCALL(restart_syscall, 0);
    SCOPED(seccomp_deinit) struct seccomp seccomp = {0};
    if (seccomp_surely_has_no_filter(tid))
        return true;
    if (!seccomp_load(&seccomp, process, tid, true, ERROR_LOGGED) || seccomp.knowledge == SECCOMP_WAIVED)
        return false;
    if (seccomp.knowledge == SECCOMP_NONE || seccomp.knowledge == SECCOMP_READ)
        return seccomp_check_exact(&seccomp, &call, ip, ERROR_LOGGED);
    if (ours_allows < 0)
        ours_allows = preflight(&(struct syscall_plan){{.items = &call, .count = 1}}) == 1;
    return ours_allows;
}
