#include "go/rate.h"

#include "base/memory.h"
#include "proc/access.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// The descriptor belongs to one program, so after an exec or an exit this writes nothing.
static bool replace_rate(const struct rate_switch *rate, int64_t old, int64_t new)
{
    int64_t now;
    return pread(rate->memory_fd, &now, sizeof now, (off_t)rate->address) == sizeof now &&
           (now == new ||
            (now == old && pwrite(rate->memory_fd, &new, sizeof new, (off_t)rate->address) == sizeof new));
}

// False at the end of the stream.
static bool await_byte(int fd)
{
    return TEMP_FAILURE_RETRY(read(fd, &(char){0}, 1)) == 1;
}

// It must hold neither our lock on the process nor our output open.
static _Noreturn void guard(struct rate_switch rate, int socket_fd)
{
    setsid();
    prctl(PR_SET_NAME, "go-profile-off");
    for (int fd = 0; fd < MAX(rate.memory_fd, socket_fd); fd++)
        if (fd != rate.memory_fd && fd != socket_fd)
            close(fd);
    closefrom(MAX(rate.memory_fd, socket_fd) + 1);
    if (write(socket_fd, "", 1) == 1)
        await_byte(socket_fd);
    replace_rate(&rate, OUR_RATE, 0);
    _exit(0);
}

// With no exit signal, the child is hidden from whoever waits for the commands that we start. Until it
// has left our process group, it could be killed along with us, so this waits for that.
static bool start_guard(struct rate_switch *rate)
{
    int ends[2];
    sigset_t all, before;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (child == 0)
        guard(*rate, ends[0]);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    close(ends[0]);
    if (child < 0)
        close(ends[1]);
    rate->guard = MAX(child, 0);
    rate->guard_fd = ends[1];
    return child > 0 && await_byte(ends[1]);
}

bool rate_switch_on(struct rate_switch *rate, const struct process *process, uint64_t address, bool stay,
                    struct error *err)
{
    if (!rate->address && (rate->memory_fd = access_open_memory(process, O_RDWR, err)) < 0)
        return false;
    rate->address = address;
    if (!stay && !rate->guard && !start_guard(rate))
        return error_set(err, "cannot start the process that would switch Go's heap profile off again: %s",
                         strerror(errno));
    return replace_rate(rate, 0, OUR_RATE) || error_again(err, "cannot switch Go's heap profile on");
}

void rate_switch_off(struct rate_switch *rate)
{
    if (rate->address)
        replace_rate(rate, OUR_RATE, 0);
    rate_switch_deinit(rate);
}

void rate_switch_deinit(struct rate_switch *rate)
{
    if (rate->guard) {
        replace_rate(rate, OUR_RATE, 0);
        kill(rate->guard, SIGKILL);
        while (waitpid(rate->guard, NULL, __WCLONE) < 0 && errno == EINTR)
            continue;
        close(rate->guard_fd);
    }
    if (rate->address)
        close(rate->memory_fd);
    *rate = (struct rate_switch){0};
}
