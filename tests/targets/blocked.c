// Waits in the call that its argument names, where any error or early return is fatal. SIGUSR1 ends the wait.
// With a second argument, the call begins at the first line of input.
#include "target.h"

#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

static volatile sig_atomic_t woken;

static void wake(int signal)
{
    woken = signal;
}

static long wait_in(const char *call, bool late)
{
    int ends[2];
    char byte = 0;
    sigset_t none, other;
    struct timespec long_time = {.tv_sec = 600};
    sigemptyset(&none);
    sigemptyset(&other);
    sigaddset(&other, SIGUSR2);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    if (strstr(call, "timed_"))
        setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 600},
                   sizeof(struct timeval));
    int poller = epoll_create1(0);
    unsigned long aio = 0;
    CHECK(!is(call, "aio") || syscall(SYS_io_setup, 1, &aio) == 0);
    ready();
    if (late && next_command())
        say("begun");
    return is(call, "epoll_wait")      ? epoll_wait(poller, &(struct epoll_event){0}, 1, -1)
           : is(call, "poll")          ? poll(NULL, 0, 600000)
           : is(call, "ppoll")         ? ppoll(NULL, 0, &long_time, &other)
           : is(call, "nanosleep")     ? nanosleep(&long_time, NULL)
           : is(call, "aio")           ? syscall(SYS_io_pgetevents, aio, 1, 1, (long[4]){0}, NULL, NULL)
           : is(call, "timed_preadv2") ? preadv2(ends[0], &(struct iovec){&byte, 1}, 1, -1, 0)
           : is(call, "pause")         ? pause()
           : is(call, "sigsuspend")    ? sigsuspend(&none)
           : is(call, "sigtimedwait")  ? sigtimedwait(&other, NULL, &long_time)
           : is(call, "futex")         ? syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &long_time)
                                       : read(ends[0], &byte, 1);
}

int main(int argc, char **argv)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = wake}, NULL);
    CHECK(wait_in(argv[1], argc > 2) == -1 && errno == EINTR && woken);
}
