#include "proc/descriptor.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <linux/major.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

// By the kernel's list of devices.
static enum descriptor_kind device_kind(unsigned major, unsigned minor)
{
    enum {
        USB_MODEM_MAJOR = 166,
        USB_SERIAL_MAJOR = 188
    };
    if (major == MEM_MAJOR) // zero, full, random and urandom
        return minor == 5 || (minor >= 7 && minor <= 9) ? DESCRIPTOR_GENERATOR : DESCRIPTOR_OTHER;
    bool terminal = major == TTY_MAJOR || major == TTYAUX_MAJOR || major == USB_MODEM_MAJOR ||
                    major == USB_SERIAL_MAJOR || major - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT;
    return terminal ? DESCRIPTOR_TERMINAL : DESCRIPTOR_OTHER;
}

bool descriptor_read(struct descriptor *descriptor, const struct process *process, pid_t tid, int number)
{
    scoped_free char *link = xasprintf("task/%d/fd/%d", tid, number);
    scoped_free char *info_path = xasprintf("task/%d/fdinfo/%d", tid, number);
    scoped_free char *info = file_read_at(process->dir, info_path, MIB, NULL);
    const char *flags = status_field(info, "flags");
    struct statx file;
    // The file's server is not asked: it may be the process that we have stopped.
    if (!flags || statx(process->dir, link, AT_STATX_DONT_SYNC, STATX_TYPE, &file) != 0)
        return false;
    *descriptor = (struct descriptor){
        .process = process,
        .tid = tid,
        .number = number,
        .nonblocking = strtoul(flags, NULL, 8) & O_NONBLOCK,
        .kind = S_ISREG(file.stx_mode)    ? DESCRIPTOR_REGULAR
                : S_ISFIFO(file.stx_mode) ? DESCRIPTOR_PIPE
                : S_ISSOCK(file.stx_mode) ? DESCRIPTOR_SOCKET
                : S_ISCHR(file.stx_mode)  ? device_kind(file.stx_rdev_major, file.stx_rdev_minor)
                                          : DESCRIPTOR_OTHER,
    };
    return true;
}

// Receiving a socket's descriptor gives the socket the receiver's traffic class and priority, which cgroup v1
// can set.
static bool shares_traffic_class(const struct process *process)
{
    scoped_free char *own = file_read_at(AT_FDCWD, "/proc/self/cgroup", MIB, NULL);
    scoped_free char *theirs = process_read_file(process, "cgroup");
    for (char *rest = theirs, *line; (line = strsep(&rest, "\n"));) {
        const char *same = own ? strstr(own, line) : NULL;
        if (strstr(line, "net_") && (!same || same[strlen(line)] != '\n'))
            return false;
    }
    return true;
}

// Not /dev/tty or /dev/ptmx, which would give us another terminal.
static int reopen_terminal(const struct descriptor *descriptor)
{
    scoped_free char *link = xasprintf("task/%d/fd/%d", descriptor->tid, descriptor->number);
    struct stat file;
    return fstatat(descriptor->process->dir, link, &file, 0) == 0 && major(file.st_rdev) != TTYAUX_MAJOR
               ? openat(descriptor->process->dir, link, O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)
               : -1;
}

// A descriptor of our own for the same file, or -1. For a socket it takes Linux 5.6.
static int duplicate(const struct descriptor *descriptor)
{
    if (descriptor->kind == DESCRIPTOR_SOCKET && !shares_traffic_class(descriptor->process))
        return -1;
    int fd = (int)syscall(SYS_pidfd_getfd, descriptor->process->pidfd, descriptor->number, 0);
    return fd < 0 && descriptor->kind == DESCRIPTOR_TERMINAL ? reopen_terminal(descriptor) : fd;
}

static int socket_option(int fd, int name)
{
    int value = 0;
    return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value}) == 0 ? value : 0;
}

struct protocol {
    char name[32];
};

static struct protocol protocol_of(const struct descriptor *descriptor)
{
    scoped_free char *link =
        xasprintf("/proc/%d/task/%d/fd/%d", descriptor->process->pid, descriptor->tid, descriptor->number);
    struct protocol protocol = {""};
    getxattr(link, "system.sockprotoname", protocol.name, sizeof protocol.name - 1);
    return protocol;
}

bool descriptor_is_local(const struct descriptor *descriptor)
{
    return text_starts(protocol_of(descriptor).name, "UNIX");
}

int descriptor_socket_type(const struct descriptor *descriptor)
{
    struct protocol protocol = protocol_of(descriptor);
    if (text_starts(protocol.name, "TCP") || text_ends(protocol.name, "-STREAM"))
        return SOCK_STREAM;
    if (text_starts(protocol.name, "UDP"))
        return SOCK_DGRAM;
    scoped_close int fd = duplicate(descriptor);
    return socket_option(fd, SO_TYPE);
}

bool descriptor_waits_forever(const struct descriptor *descriptor, int timeout_option)
{
    struct timeval timeout;
    scoped_close int fd = duplicate(descriptor);
    return getsockopt(fd, SOL_SOCKET, timeout_option, &timeout, &(socklen_t){sizeof timeout}) == 0 &&
           !timeout.tv_sec && !timeout.tv_usec;
}

struct low_water descriptor_low_water(const struct descriptor *descriptor)
{
    const struct low_water any = {.bytes = 1};
    if (descriptor->kind != DESCRIPTOR_SOCKET && descriptor->kind != DESCRIPTOR_TERMINAL)
        return any;
    scoped_close int fd = duplicate(descriptor);
    if (descriptor->kind == DESCRIPTOR_SOCKET)
        return socket_option(fd, SO_TYPE) == SOCK_STREAM
                   ? (struct low_water){.bytes = (uint64_t)socket_option(fd, SO_RCVLOWAT)}
                   : any;
    // The master side of a pseudo-terminal shows the other side's modes, and does not heed them.
    struct termios modes;
    char name[64];
    if (tcgetattr(fd, &modes) != 0 || modes.c_lflag & ICANON || ptsname_r(fd, name, sizeof name) == 0)
        return any;
    return (struct low_water){.bytes = modes.c_cc[VMIN], .timed = modes.c_cc[VTIME] != 0};
}
