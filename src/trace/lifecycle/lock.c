#include "trace/lifecycle/lock.h"

#include "base/file.h"
#include "base/map.h"
#include "memory/memory.h"
#include "proc/access.h"
#include "proc/sharers.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

// /proc/locks has lines such as "1: FLOCK  ADVISORY  WRITE 4182 00:17:52011 0 EOF".
static long lock_holder(int fd)
{
    struct stat info;
    scoped_free char *locks = fstat(fd, &info) == 0 ? file_read_at(AT_FDCWD, "/proc/locks", GIB, NULL) : NULL;
    scoped_free char *inode = xasprintf(":%lu ", locks ? info.st_ino : 0);
    for (char *rest = locks, *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, inode) && strstr(line, "WRITE "))
            return strtol(strstr(line, "WRITE ") + strlen("WRITE "), NULL, 10);
    return 0;
}

// The lock is on a file that only those who may trace the process can open.
static bool lock_memory_file(int *fd, const struct process *process, struct error *err)
{
    if ((*fd = access_open_memory(process, O_RDONLY, err)) < 0)
        return false;
    return flock(*fd, LOCK_EX | LOCK_NB) == 0 ||
           error_set(err, "pid %d is being inspected by another meminspect (pid %ld)", process->pid,
                     lock_holder(*fd)) ||
           error_remedy(err, "quit that first, or use --no-inject");
}

// Each mount of /proc has files of its own, but a namespace is one file for all who see it. It opens only for
// reading, so we take a shared lock on one byte and look for a second. Others may lock that file too: the
// byte's place comes from an address that only a tracer can read, and a wider lock is not heeded.
static bool lock_namespace(struct trace_lock *lock, const struct process *process, struct error *err)
{
    struct process_stat stat = {0};
    thread_stat(process, process_living_thread(process), &stat);
    uint64_t place =
        map_hash((uint64_t)process_inner_pid(process), &stat.stack_start, sizeof stat.stack_start);
    struct flock ours = {.l_type = F_RDLCK, .l_start = (off_t)(place >> 2), .l_len = 1}, theirs = ours;
    theirs.l_type = F_WRLCK;
    lock->namespace_fd = process_open_file(process, "ns/pid", O_RDONLY);
    if (fcntl(lock->namespace_fd, F_OFD_SETLK, &ours) != 0 ||
        fcntl(lock->namespace_fd, F_OFD_GETLK, &theirs) != 0 || theirs.l_type == F_UNLCK || theirs.l_len != 1)
        return true;
    return error_set(err, "pid %d is being inspected by another meminspect, in or outside its container",
                     process->pid) ||
           error_remedy(err, "quit that first, or use --no-inject");
}

// Processes that share one memory share its agent, so all their inspectors also lock the lowest PID.
static bool lock_sharer(struct trace_lock *lock, const struct process *process, struct error *err)
{
    struct sharer_search search = {0};
    pid_t lowest = process->pid;
    sharers_find(&search, process, ERROR_LOGGED);
    vec_each (pid, &search.found)
        lowest = MIN(lowest, *pid);
    vec_deinit(&search.found);
    SCOPED(process_close) struct process sharer = {.dir = -1, .pidfd = -1};
    return lowest == process->pid || !process_open(&sharer, lowest, ERROR_LOGGED) ||
           lock_memory_file(&lock->sharer_fd, &sharer, err) || lock->sharer_fd < 0;
}

bool trace_lock(struct trace_lock *lock, const struct process *process, struct error *err)
{
    *lock = (struct trace_lock){.held = true, .memory_fd = -1, .namespace_fd = -1, .sharer_fd = -1};
    if (!lock_memory_file(&lock->memory_fd, process, err) || !lock_namespace(lock, process, err) ||
        !lock_sharer(lock, process, err))
        trace_unlock(lock);
    return lock->held;
}

void trace_unlock(struct trace_lock *lock)
{
    if (lock->held) {
        cleanup_close(&lock->memory_fd);
        cleanup_close(&lock->namespace_fd);
        cleanup_close(&lock->sharer_fd);
    }
    lock->held = false;
}
