#include "trace/lock.h"

#include "base/file.h"
#include "proc/memory.h"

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

// The lock is on a file that only those who may trace the process can open, and it dies with us.
int trace_lock(const struct process *process, struct error *err)
{
    struct memory memory;
    if (!memory_open(&memory, process, O_RDONLY, err))
        return -1;
    if (flock(memory.fd, LOCK_EX | LOCK_NB) == 0)
        return memory.fd;
    error_set(
        err, "pid %d is being inspected by another meminspect (pid %ld); quit that first, or use --no-inject",
        process->pid, lock_holder(memory.fd));
    memory_close(&memory);
    return -1;
}
