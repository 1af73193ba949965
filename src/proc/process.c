#include "proc/process.h"

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PF_KTHREAD 0x00200000
#define FILE_LIMIT GIB

bool stat_parse(const char *text, struct process_stat *stat)
{
    // The name may hold anything, parentheses and newlines too, but nothing after it can.
    const char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || close < open || close[1] != ' ' || !close[2])
        return false;
    *stat = (struct process_stat){.state = close[2]};
    snprintf(stat->name, sizeof stat->name, "%.*s", (int)(close - open - 1), open + 1);
    uint64_t fields[53] = {0};
    char *next = (char *)close + 3;
    for (size_t i = 4; i < COUNT_OF(fields); i++)
        fields[i] = strtoull(next, &next, 10);
    stat->parent = (pid_t)fields[4];
    stat->terminal = fields[7];
    stat->flags = (unsigned)fields[9];
    stat->faults = fields[10] + fields[12];
    stat->user_ticks = fields[14];
    stat->system_ticks = fields[15];
    stat->threads = fields[20];
    stat->start_ticks = fields[22];
    stat->vsz_bytes = fields[23];
    stat->exit_code = (int)fields[52];
    return true;
}

static bool read_stat(int dir, const char *path, struct process_stat *stat)
{
    scoped_free char *text = file_read_at(dir, path, FILE_LIMIT, NULL);
    return text && stat_parse(text, stat);
}

bool process_stat(const struct process *process, struct process_stat *stat)
{
    return read_stat(process->dir, "stat", stat);
}

bool pid_stat(pid_t pid, struct process_stat *stat)
{
    scoped_free char *path = xasprintf("/proc/%d/stat", pid);
    return read_stat(AT_FDCWD, path, stat);
}

bool thread_stat(const struct process *process, pid_t tid, struct process_stat *stat)
{
    scoped_free char *path = xasprintf("task/%d/stat", tid);
    return read_stat(process->dir, path, stat);
}

const char *status_field(const char *text, const char *key)
{
    size_t length = strlen(key);
    for (const char *line = text; line && *line; line += strcspn(line, "\n"), line += *line != '\0')
        if (strncmp(line, key, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    return NULL;
}

uint64_t status_number(const char *text, const char *key)
{
    const char *value = status_field(text, key);
    char *unit = NULL;
    uint64_t number = value ? strtoull(value, &unit, 10) : 0;
    return unit && text_starts(unit, " kB") ? number * KIB : number;
}

static bool check_kind(const struct process *process, struct error *err)
{
    struct process_stat stat;
    scoped_free char *status = file_read_at(process->dir, "status", FILE_LIMIT, NULL);
    if (!status || !process_stat(process, &stat))
        return error_errno(err, "cannot read /proc/%d", process->pid);
    pid_t leader = (pid_t)status_number(status, "Tgid");
    if (leader != process->pid)
        return error_set(err, "%d is a thread of pid %d; use that", process->pid, leader);
    if (stat.flags & PF_KTHREAD)
        return error_set(err,
                         "pid %d is a kernel thread, which has no memory of its own; choose a user process",
                         process->pid);
    if (stat.state == 'Z' && stat.threads <= 1)
        return error_set(err,
                         "pid %d is a zombie: it has ended and holds no memory; its parent %d must reap it",
                         process->pid, stat.parent);
    return true;
}

bool process_open(struct process *process, pid_t pid, struct error *err)
{
    scoped_free char *path = xasprintf("/proc/%d", pid);
    *process =
        (struct process){.pid = pid, .dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), .pidfd = -1};
    if (process->dir < 0)
        return errno == ENOENT
                   ? error_set(err, "there is no process with pid %d; look it up with ps or pgrep", pid)
                   : error_errno(err, "cannot open %s", path);
    process->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (check_kind(process, err)) // which also shows that the pidfd is of the same process
        return true;
    process_close(process);
    return false;
}

void process_close(struct process *process)
{
    cleanup_close(&process->dir);
    cleanup_close(&process->pidfd);
    process->dir = process->pidfd = -1;
}

void process_threads(const struct process *process, pid_list *tids)
{
    int fd = openat(process->dir, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *tasks = fd < 0 ? NULL : fdopendir(fd);
    if (!tasks)
        return;
    uint64_t tid = 0;
    for (const struct dirent *entry; (entry = readdir(tasks));)
        if (parse_number(entry->d_name, INT_MAX, &tid))
            vec_push(tids, (pid_t)tid);
    closedir(tasks);
}

static void children_by_scan(const struct process *process, pid_list *pids)
{
    DIR *all = opendir("/proc");
    uint64_t pid = 0;
    for (const struct dirent *entry; all && (entry = readdir(all));) {
        struct process_stat stat;
        if (parse_number(entry->d_name, INT_MAX, &pid) && pid_stat((pid_t)pid, &stat) &&
            stat.parent == process->pid)
            vec_push(pids, (pid_t)pid);
    }
    if (all)
        closedir(all);
}

void process_children(const struct process *process, pid_list *pids)
{
    scoped_vec pid_list tids = {0};
    process_threads(process, &tids);
    if (tids.count && access("/proc/thread-self/children", F_OK) != 0) { // a kernel option
        children_by_scan(process, pids);
        return;
    }
    vec_each (tid, &tids) {
        scoped_free char *path = xasprintf("task/%d/children", *tid);
        scoped_free char *text = file_read_at(process->dir, path, FILE_LIMIT, NULL);
        char *next = text;
        for (long pid; next && (pid = strtol(next, &next, 10)) > 0;)
            vec_push(pids, (pid_t)pid);
    }
}

int process_open_file(const struct process *process, const char *name, int flags)
{
    // The main thread has a root directory for as long as it lives.
    if (faccessat(process->dir, "root", F_OK, 0) == 0 || errno != ENOENT)
        return openat(process->dir, name, flags | O_CLOEXEC);
    scoped_vec pid_list tids = {0};
    process_threads(process, &tids);
    scoped_free char *path = xasprintf("task/%d/%s", tids.count > 1 ? tids.items[1] : process->pid, name);
    return openat(process->dir, path, flags | O_CLOEXEC);
}

char *process_read_file(const struct process *process, const char *name)
{
    scoped_close int fd = process_open_file(process, name, O_RDONLY);
    return fd < 0 ? NULL : file_read(fd, FILE_LIMIT, NULL);
}

int process_open_path(const struct process *process, const char *path)
{
    scoped_close int root = process_open_file(process, "root", O_PATH | O_DIRECTORY);
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    scoped_close int found = root < 0 ? -1 : (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    if (found < 0 && root >= 0 && errno == ENOSYS)
        found = openat(root, path + strspn(path, "/"), O_PATH | O_CLOEXEC);
    return file_reopen_regular(found);
}

char *process_command(const struct process *process)
{
    size_t size = 0;
    scoped_close int fd = process_open_file(process, "cmdline", O_RDONLY);
    char *line = fd < 0 ? NULL : file_read(fd, FILE_LIMIT, &size);
    while (size && (line[size - 1] == '\0' || line[size - 1] == ' '))
        line[--size] = '\0';
    for (size_t i = 0; i < size; i++)
        if (!line[i])
            line[i] = ' ';
    if (size)
        return line;
    free(line);
    struct process_stat stat;
    return xstrdup(process_stat(process, &stat) ? stat.name : "");
}

pid_t process_inner_pid(const struct process *process)
{
    scoped_free char *status = file_read_at(process->dir, "status", FILE_LIMIT, NULL);
    char *next = (char *)status_field(status, "NSpid");
    pid_t pid = process->pid;
    while (next && (*next == '\t' || (*next >= '0' && *next <= '9')))
        pid = (pid_t)strtol(next + (*next == '\t'), &next, 10);
    return pid;
}

bool process_shares_namespace(const struct process *a, const struct process *b, const char *kind)
{
    char first[64] = {0}, second[64] = {0};
    return readlinkat(a->dir, kind, first, sizeof first - 1) ==
               readlinkat(b->dir, kind, second, sizeof second - 1) &&
           strcmp(first, second) == 0;
}

bool process_has_ended(const struct process *process)
{
    if (process->pidfd >= 0)
        return poll(&(struct pollfd){.fd = process->pidfd, .events = POLLIN}, 1, 0) > 0;
    struct process_stat stat;
    return !process_stat(process, &stat) || (stat.state == 'Z' && stat.threads <= 1);
}

bool process_exit_status(const struct process *process, int *status)
{
    struct process_stat stat;
    // The field reads 0 unless we may trace the process, and then we may read its "io" too.
    scoped_free char *io = file_read_at(process->dir, "io", FILE_LIMIT, NULL);
    if (process_stat(process, &stat) && stat.state == 'Z' && (io || stat.exit_code)) {
        *status = stat.exit_code;
        return true;
    }
    // PIDFD_GET_INFO tells after the parent has reaped it, from Linux 6.15.
    struct {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t exit_code;
    } info = {.mask = 1 << 3};
    if (ioctl(process->pidfd, _IOWR(0xff, 11, info), &info) != 0 || !(info.mask & 1 << 3))
        return false;
    *status = info.exit_code;
    return true;
}

bool process_has_thread(const struct process *process, const char *prefix)
{
    scoped_vec pid_list tids = {0};
    struct process_stat stat;
    process_threads(process, &tids);
    vec_each (tid, &tids)
        if (thread_stat(process, *tid, &stat) && text_starts(stat.name, prefix))
            return true;
    return false;
}
