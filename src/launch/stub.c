// The library that `meminspect run` preloads. Before any other constructor of a new program runs, it waits
// for the inspector to attach. If that is gone, or takes too long, the program just runs.
#include "agent/os.h"
#include "launch/preload_config.h"

#include <asm/errno.h>
#include <asm/socket.h>
#include <asm/unistd.h>
#include <linux/fcntl.h>
#include <linux/time.h>

#define TIMEOUT_S 30

enum {
    LOCAL = 1,
    STREAM = 1
};

static const volatile struct preload_config preload = {.mark = PRELOAD_CONFIG_MARK};

static long call(long number, long a, long b, long c)
{
    return cpu_syscall(number, a, b, c, 0, 0, 0);
}

// A seccomp filter that came after the launcher's might kill us for a socket. This asks with no call that
// the loader has not just made.
static bool may_be_confined(void)
{
    static const char key[] = "\nSeccomp";
    long fd = call(__NR_openat, AT_FDCWD, (long)"/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return true;
    char text[512] = {0};
    uint32_t matched = 0, number = 0, confinement = 0;
    for (long size; (size = call(__NR_read, fd, (long)text, sizeof text)) > 0;) {
        for (const char *c = text; c < text + size; c++) {
            if (*c == '\n') {
                confinement += number;
                number = 0;
                matched = 1;
            } else if (key[matched]) {
                matched = *c == key[matched] ? matched + 1 : 0;
            } else if (*c >= '0' && *c <= '9') {
                number = number * 10 + (uint32_t)(*c - '0');
            }
        }
    }
    call(__NR_close, fd, 0, 0);
    return confinement > preload.confinement;
}

__attribute__((constructor)) static void wait_for_attach(void)
{
    if (may_be_confined() || (preload.only_pid && preload.only_pid != call(__NR_getpid, 0, 0, 0)))
        return;
    struct {
        uint16_t family;
        char name[sizeof preload.socket_name];
    } address;
    address.family = LOCAL;
    for (size_t i = 0; i < sizeof address.name; i++)
        address.name[i] = preload.socket_name[i];
    long fd = call(__NR_socket, LOCAL, STREAM | O_CLOEXEC, 0);
    if (fd < 0)
        return;
    struct timeval timeout = {.tv_sec = TIMEOUT_S};
    cpu_syscall(__NR_setsockopt, fd, SOL_SOCKET, SO_RCVTIMEO_OLD, (long)&timeout, sizeof timeout, 0);
    cpu_syscall(__NR_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO_OLD, (long)&timeout, sizeof timeout, 0);
    if (call(__NR_connect, fd, (long)&address, sizeof address) == 0)
        while (call(__NR_read, fd, (long)&timeout, 1) == -EINTR) // the inspector closes its end
            continue;
    call(__NR_close, fd, 0, 0);
}
