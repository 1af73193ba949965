#include "inject/remote_memory.h"

#include "base/page.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MEMFD_FLAGS (MFD_CLOEXEC | MFD_ALLOW_SEALING)

void remote_memory_plan(struct syscall_plan *plan)
{
    vec_push(&plan->calls, SYSCALL(memfd_create, 0, MEMFD_FLAGS));
    vec_push(&plan->calls, SYSCALL(close, 1000));
    vec_push(&plan->calls, SYSCALL(rt_sigprocmask, SIG_SETMASK, 0, 0, 8)); // the stub's, if we vanish
    vec_push(&plan->calls, SYSCALL(munmap, 0, page_bytes()));
    vec_push(&plan->calls,
             SYSCALL(mmap, 0, page_bytes(), PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED_NOREPLACE, 1000));
    vec_push(&plan->calls, SYSCALL(mmap, 0, page_bytes(), PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, (uint64_t)-1));
}

bool remote_file_create(struct remote *remote, const char *suffix, uint64_t size, struct remote_file *file,
                        struct error *err)
{
    const struct process *process = remote->access->process;
    scoped_free char *name = xasprintf(REMOTE_NAME "%s", suffix);
    uint64_t address = 0, theirs = 0;
    *file = (struct remote_file){.theirs = -1, .ours = -1};
    remote_string(remote, name, &address);
    if (!remote_syscall(remote, SYSCALL(memfd_create, address, MEMFD_FLAGS), &theirs, err))
        return errno == EMFILE
                   ? error_set(err, "pid %d has no free file descriptor, and we need one for a moment",
                               process->pid) ||
                         error_remedy(err, "raise its limit with prlimit --nofile")
                   : false;
    file->theirs = (int)theirs;
    // We set the size: in the target, RLIMIT_FSIZE would raise SIGXFSZ.
    scoped_free char *path = xasprintf("task/%d/fd/%d", remote->thread->tid, file->theirs);
    file->ours = openat(process->dir, path, REMOTE_OPEN_FLAGS | O_CLOEXEC);
    if (file->ours >= 0 && ftruncate(file->ours, (off_t)size) == 0 &&
        fcntl(file->ours, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
        return true;
    error_errno(err, "cannot set up shared memory with pid %d", process->pid);
    cleanup_close(&file->ours);
    file->ours = -1;
    remote_file_close(remote, file, ERROR_LOGGED);
    return false;
}

bool remote_file_close(struct remote *remote, struct remote_file *file, struct error *err)
{
    int theirs = file->theirs;
    file->theirs = -1;
    return theirs < 0 || remote_syscall(remote, SYSCALL(close, (uint64_t)theirs), NULL, err);
}

bool remote_map(struct remote *remote, struct remote_map *map, struct error *err)
{
    uint64_t flags = (uint64_t)map->flags | (map->file ? 0 : MAP_ANONYMOUS | MAP_NORESERVE);
    uint64_t fd = (uint64_t)(map->file ? map->file->theirs : -1), protection = (uint64_t)map->protection;
    if (!map->unlock)
        return remote_syscall(remote,
                              SYSCALL(mmap, map->address, map->size, protection, flags, fd, map->offset),
                              &map->address, err);
    // An inaccessible mapping is locked too, but the kernel does not fill it.
    return remote_syscall(remote, SYSCALL(mmap, map->address, map->size, PROT_NONE, flags, fd, map->offset),
                          &map->address, err) &&
           remote_syscall(remote, SYSCALL(munlock, map->address, map->size), NULL, err) &&
           remote_syscall(remote, SYSCALL(mprotect, map->address, map->size, protection), NULL, err);
}

bool remote_unmap(struct remote *remote, uint64_t address, uint64_t size, struct error *err)
{
    return remote_syscall(remote, SYSCALL(munmap, address, size), NULL, err);
}

static bool is_held_by_inspector(const struct process *process, int fd)
{
    scoped_free char *name = xasprintf("fdinfo/%d", fd);
    scoped_free char *info = process_read_file(process, name);
    const char *flags = info ? status_field(info, "flags") : NULL;
    return flags && strtoul(flags, NULL, 8) & O_NONBLOCK;
}

static void find_strays(const struct process *process, fd_list *strays)
{
    scoped_vec fd_list memfds = {0};
    process_find_descriptors(process, REMOTE_PATH "-", &memfds);
    vec_each (fd, &memfds)
        if (!is_held_by_inspector(process, *fd))
            vec_push(strays, *fd);
}

bool remote_has_strays(const struct process *process)
{
    scoped_vec fd_list strays = {0};
    find_strays(process, &strays);
    return strays.count > 0;
}

bool remote_close_strays(struct remote *remote, struct error *err)
{
    scoped_vec fd_list strays = {0};
    find_strays(remote->access->process, &strays);
    vec_each (fd, &strays)
        if (!remote_syscall(remote, SYSCALL(close, (uint64_t)*fd), NULL, err))
            return false;
    return true;
}
