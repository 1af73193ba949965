#include "inject/target_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_KIND (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

// While one is held, this thread acts as the process's user and group.
struct owner {
    uid_t our_uid;
    gid_t our_gid;
    bool changed, dumpable;
};

static unsigned effective_id(const char *status, const char *key)
{
    char *second = NULL;
    strtoul(status_field(status, key) ?: "", &second, 10);
    return (unsigned)strtoul(second, NULL, 10);
}

// The bare system calls change this thread alone.
static bool owner_become(struct owner *owner, const struct process *process, struct error *err)
{
    scoped_free char *status = process_read_file(process, "status");
    *owner =
        (struct owner){.our_uid = geteuid(), .our_gid = getegid(), .dumpable = prctl(PR_GET_DUMPABLE) == 1};
    if (!status)
        return process_lost(process, err);
    uid_t uid = effective_id(status, "Uid");
    gid_t gid = effective_id(status, "Gid");
    owner->changed = uid != owner->our_uid || gid != owner->our_gid;
    if (owner->changed &&
        (syscall(SYS_setresgid, -1, gid, -1) != 0 || syscall(SYS_setresuid, -1, uid, -1) != 0))
        return error_set(
            err, "the JVM answers only to its own user (uid %u, gid %u); run as that user, or as root", uid,
            gid);
    return true;
}

static void owner_leave(struct owner *owner)
{
    if (!owner->changed)
        return;
    syscall(SYS_setresuid, -1, owner->our_uid, -1);
    syscall(SYS_setresgid, -1, owner->our_gid, -1);
    if (owner->dumpable)
        prctl(PR_SET_DUMPABLE, 1);
}

#define scoped_owner SCOPED(owner_leave)

bool scratch_init(struct scratch *scratch, const struct process *process, const char *directory,
                  struct error *err)
{
    scoped_close int base = process_open_file(process, "root", O_PATH | O_DIRECTORY);
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    int dir = base < 0 ? -1 : (int)syscall(SYS_openat2, base, directory, &how, sizeof how);
    if (dir < 0 && base >= 0 && errno == ENOSYS)
        dir = openat(base, directory + 1, (int)how.flags | O_NOFOLLOW);
    *scratch = (struct scratch){.process = process, .dir = dir};
    return dir >= 0 || error_errno(err, "cannot open the JVM's directory %s", directory);
}

void scratch_deinit(struct scratch *scratch)
{
    if (scratch->made)
        unlinkat(scratch->dir, scratch->name, 0);
    cleanup_close(&scratch->dir);
    scratch->dir = -1;
    scratch->made = false;
}

bool scratch_write(struct scratch *scratch, const void *bytes, size_t size, struct error *err)
{
    scoped_owner struct owner owner;
    if (!owner_become(&owner, scratch->process, err))
        return false;
    // Never written in place: the VM may have an earlier one mapped.
    unlinkat(scratch->dir, scratch->name, 0);
    scoped_close int fd = openat(scratch->dir, scratch->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    scratch->made = fd >= 0;
    errno = fd < 0 ? errno : ENOSPC;
    return (fd >= 0 && write(fd, bytes, size) == (ssize_t)size) ||
           error_errno(err, "cannot write %s for the JVM", scratch->name);
}

static struct sockaddr_un address_of(const struct scratch *scratch)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", scratch->dir, scratch->name);
    return address;
}

int scratch_listen(struct scratch *scratch, struct error *err)
{
    scoped_owner struct owner owner;
    if (!owner_become(&owner, scratch->process, err))
        return -1;
    struct sockaddr_un address = address_of(scratch);
    int fd = socket(AF_UNIX, SOCKET_KIND, 0);
    unlinkat(scratch->dir, scratch->name, 0);
    scratch->made = fchmod(fd, 0600) == 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
    if (scratch->made && listen(fd, 1) == 0)
        return fd;
    error_errno(err, "cannot make the socket %s for the JVM", scratch->name);
    cleanup_close(&fd);
    return -1;
}

bool socket_peer_is(int socket, const struct process *process)
{
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.pid == process->pid;
}

int scratch_connect(const struct scratch *scratch, struct error *err)
{
    scoped_owner struct owner owner;
    if (!owner_become(&owner, scratch->process, err))
        return -1;
    struct sockaddr_un address = address_of(scratch);
    int fd = socket(AF_UNIX, SOCKET_KIND, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0) {
        error_errno(err, "cannot connect to the JVM's socket %s", scratch->name);
        err->kind = errno == ENOENT || errno == ECONNREFUSED ? ERROR_AGAIN : ERROR_FAILED;
    } else if (!socket_peer_is(fd, scratch->process)) {
        error_set(err,
                  "the socket %s belongs to another process than pid %d; give each JVM a /tmp of its own",
                  scratch->name, scratch->process->pid);
    } else {
        return fd;
    }
    cleanup_close(&fd);
    return -1;
}
