// The library that `meminspect run` preloads. Before any other constructor of a new program runs, it waits
// for the inspector to attach. If that is gone, or takes too long, the program just runs.
#include "agent/os.h"
#include "launch/greeting.h"

#include <asm/errno.h>
#include <asm/socket.h>
#include <asm/unistd.h>
#include <linux/time.h>

#define PATIENCE_S 30

enum {
    LOCAL = 1,
    STREAM = 1,
    CLOSE_ON_EXEC = 02000000
};

static const volatile struct greeting greeting = {.mark = GREETING_MARK};

static long call(long number, long a, long b, long c)
{
    return os_call(number, a, b, c, 0, 0, 0);
}

__attribute__((constructor)) static void greet(void)
{
    if (greeting.only_pid && greeting.only_pid != call(__NR_getpid, 0, 0, 0))
        return;
    struct {
        uint16_t family;
        char name[sizeof greeting.socket_name];
    } address;
    address.family = LOCAL;
    for (size_t i = 0; i < sizeof address.name; i++)
        address.name[i] = greeting.socket_name[i];
    long fd = call(__NR_socket, LOCAL, STREAM | CLOSE_ON_EXEC, 0);
    if (fd < 0)
        return;
    struct timeval patience = {.tv_sec = PATIENCE_S};
    os_call(__NR_setsockopt, fd, SOL_SOCKET, SO_RCVTIMEO_OLD, (long)&patience, sizeof patience, 0);
    os_call(__NR_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO_OLD, (long)&patience, sizeof patience, 0);
    if (call(__NR_connect, fd, (long)&address, sizeof address) == 0)
        while (call(__NR_read, fd, (long)&patience, 1) == -EINTR) // the inspector closes its end
            continue;
    call(__NR_close, fd, 0, 0);
}
