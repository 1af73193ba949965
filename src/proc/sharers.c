#include "proc/sharers.h"

#include "base/file.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEW_PIDS_MAX 4096 // with more, listing /proc is quicker than trying each

bool sharers_match(pid_t first, pid_t second)
{
    return syscall(SYS_kcmp, first, second, KCMP_VM, 0, 0) == 0;
}

static pid_t read_last_pid(void)
{
    scoped_free char *text = file_read_at(AT_FDCWD, "/proc/loadavg", KIB, NULL);
    const char *last = text ? strrchr(text, ' ') : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

// A fork maps none of its parent's file pages at first, so a real copy nearly never has the same sizes.
static bool check_relatives(const struct process *process, struct error *err)
{
    scoped_vec pid_list relatives = {0};
    struct process_stat own, other;
    scoped_free char *sizes = process_read_file(process, "statm");
    if (!sizes || !process_stat(process, &own))
        return true;
    vec_push(&relatives, own.parent);
    process_children(process, &relatives);
    vec_each (pid, &relatives) {
        scoped_free char *path = xasprintf("/proc/%d/statm", *pid);
        scoped_free char *other_sizes = file_read_at(AT_FDCWD, path, KIB, NULL);
        if (other_sizes && strcmp(sizes, other_sizes) == 0 && pid_stat(*pid, &other) &&
            own.stack_start == other.stack_start)
            return error_again(err,
                               "pid %d seems to share its memory with pid %d, and without the kcmp system "
                               "call we cannot stop them together",
                               process->pid, *pid) ||
                   error_remedy(err, "the read-only reports still work");
    }
    return true;
}

static bool is_listed(const pid_list *pids, pid_t pid)
{
    vec_each (listed, pids)
        if (*listed == pid)
            return true;
    return false;
}

static bool is_main_thread(pid_t pid)
{
    scoped_free char *path = xasprintf("/proc/%d/status", pid);
    scoped_free char *status = file_read_at(AT_FDCWD, path, MIB, NULL);
    return status_number(status, "Tgid") == (uint64_t)pid;
}

bool sharers_find(struct sharer_search *search, const struct process *process, struct error *err)
{
    pid_t earlier = search->last_pid, member = process_living_thread(process);
    search->last_pid = read_last_pid();
    if (!sharers_match(member, member))
        return earlier || check_relatives(process, err);
    scoped_vec pid_list candidates = {0};
    if (!earlier || (unsigned)(search->last_pid - earlier) > NEW_PIDS_MAX)
        pids_list_all(&candidates);
    else
        for (pid_t pid = earlier + 1; pid <= search->last_pid; pid++)
            vec_push(&candidates, pid);
    vec_each (pid, &candidates)
        if (*pid != process->pid && sharers_match(member, *pid) && is_main_thread(*pid) &&
            !is_listed(&search->found, *pid))
            vec_push(&search->found, *pid);
    return true;
}
