#include "go/rate.h"

#include "base/memory.h"
#include "proc/access.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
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

// It must hold neither our lock on the process nor our output open.
static _Noreturn void guard(struct rate_switch rate, int pipe_fd)
{
    setsid();
    prctl(PR_SET_NAME, "go-profile-off");
    for (int fd = 0; fd < MAX(rate.memory_fd, pipe_fd); fd++)
        if (fd != rate.memory_fd && fd != pipe_fd)
            close(fd);
    closefrom(MAX(rate.memory_fd, pipe_fd) + 1);
    while (read(pipe_fd, &(char){0}, 1) < 0 && errno == EINTR)
        continue;
    replace_rate(&rate, OUR_RATE, 0);
    _exit(0);
}

// With no exit signal, the child is hidden from whoever waits for the commands that we start.
static bool start_guard(struct rate_switch *rate)
{
    int ends[2];
    sigset_t all, before;
    if (pipe2(ends, O_CLOEXEC) != 0)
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
    return child > 0;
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
