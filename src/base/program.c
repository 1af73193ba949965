#include "base/program.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_BYTES_MAX (16 * MIB)

int program_start(const char *const argv[], pid_t *pid)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    int failure = posix_spawnp(pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (failure)
        close(ends[0]);
    return failure ? -1 : ends[0];
}

static bool read_to_end(int fd, uint64_t deadline_ms, char **text)
{
    char block[16384];
    for (size_t size = 0; size < OUTPUT_BYTES_MAX && clock_now_ms() < deadline_ms;) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 20) <= 0)
            continue;
        ssize_t got = read(fd, block, sizeof block);
        if (got <= 0)
            return got == 0;
        text_append(text, "%.*s", (int)got, block);
        size += (size_t)got;
    }
    return false;
}

static bool succeeds(pid_t pid, uint64_t deadline_ms)
{
    int status = 0;
    pid_t ended;
    while (!(ended = waitpid(pid, &status, WNOHANG)) && clock_now_ms() < deadline_ms)
        clock_sleep_us(500);
    if (ended)
        return status == 0;
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return false;
}

char *program_output(const char *const argv[], uint64_t timeout_ms)
{
    pid_t pid = 0;
    scoped_close int output = program_start(argv, &pid);
    if (output < 0)
        return NULL;
    scoped_free char *text = xstrdup("");
    uint64_t deadline_ms = clock_now_ms() + timeout_ms;
    bool complete = read_to_end(output, deadline_ms, &text);
    bool ok = succeeds(pid, complete ? deadline_ms : 0) && complete;
    log_line("%s %s", argv[0], ok ? "has answered" : "has failed, or took too long");
    return ok ? TAKE(text) : NULL;
}
