// Sets a limit on itself, and reserves 95% of it. A command is FUNCTION-LIMIT MIB, as in `prlimit-data 64`:
// the function is setrlimit, prlimit or syscall, and the limit `as` or `data`. After `fork-`, a child does
// so. After `deep-`, the main stack grows first. `vfork` and `other` limit only a child.
#include "target.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static void limit_and_reserve(const char *command)
{
    rlim_t bytes = strtoul(strchr(command, ' '), NULL, 10) << 20;
    struct rlimit limit = {bytes, bytes}, old = {0}, now;
    int resource = strstr(command, "-data") ? RLIMIT_DATA : RLIMIT_AS;
    CHECK((strstr(command, "setrlimit") ? setrlimit(resource, &limit)
           : strstr(command, "prlimit") ? prlimit(getpid(), resource, &limit, &old)
                                        : syscall(SYS_prlimit64, 0, resource, &limit, &old)) == 0);
    CHECK(keep(malloc(bytes / 100 * 95)));
    CHECK(getrlimit(resource, &now) == 0 && now.rlim_max == bytes &&
          (strstr(command, "setrlimit") || old.rlim_max > bytes));
}

NOINLINE static void limit_from_deep(const char *command)
{
    char frame[1 << 20];
    keep(memset(frame, 0, sizeof frame));
    limit_and_reserve(command);
}

static const struct rlimit low = {64 << 20, 64 << 20};

static void limit_vfork_child(void)
{
    if (vfork() == 0)
        _exit(setrlimit(RLIMIT_AS, &low)); // NOLINT(clang-analyzer-unix.Vfork)
    CHECK(wait(NULL) > 0);
}

static void limit_other(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(pause());
    CHECK(prlimit(child, RLIMIT_AS, &low, NULL) == 0 && kill(child, SIGKILL) == 0 && wait(NULL) == child);
}

int main(void)
{
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        int status = 0;
        if (is(command, "vfork"))
            limit_vfork_child();
        else if (is(command, "other"))
            limit_other();
        else if (strstr(command, "deep-"))
            limit_from_deep(command);
        else if (!strstr(command, "fork-"))
            limit_and_reserve(command);
        else if (fork() == 0)
            limit_and_reserve(command), _exit(0);
        else
            CHECK(wait(&status) > 0 && status == 0);
    }
}
