// Forks while its threads allocate. "burst N" makes N children that allocate and exit; "worker" one that
// stays; "daemon" one that takes its place.
#include "target.h"

#include <pthread.h>
#include <sys/wait.h>

static int leash[2];

static void *churn(void *unused)
{
    for (;;)
        free(keep(malloc(64))); // @thread
    return unused;
}

NOINLINE static void work(void)
{
    for (int i = 0; i < 10; i++)
        keep(malloc(1000)); // @child
}

NOINLINE static pid_t start(bool stays)
{
    int begun[2];
    char byte = 0;
    CHECK(pipe(begun) == 0);
    pid_t child = fork();
    if (child == 0) {
        allow_tracing();
        work();
        close(begun[1]);
        close(leash[1]);
        CHECK(!stays || read(leash[0], &byte, 1) == 0);
        free(keep(malloc(8)));
        _exit(0);
    }
    close(begun[1]);
    CHECK(child > 0 && read(begun[0], &byte, 1) == 0);
    close(begun[0]);
    return child;
}

static void reap(void)
{
    for (int status = 0; wait(&status) > 0;)
        CHECK(status == 0);
}

int main(int argc, char **argv)
{
    CHECK(pipe(leash) == 0);
    for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i > 0; i--)
        CHECK(pthread_create(&(pthread_t){0}, NULL, churn, NULL) == 0);
    ready();
    for (const char *command; (command = next_command());) {
        if (is(command, "daemon")) { // the child takes over
            int begun[2];
            CHECK(pipe(begun) == 0);
            if (fork() > 0) {
                close(begun[1]);
                _exit((int)read(begun[0], &(char){0}, 1));
            }
            allow_tracing();
            work();
            close(begun[1]);
        }
        pid_t child = is(command, "worker") ? start(true) : 0;
        for (long i = strncmp(command, "burst ", 6) == 0 ? strtol(command + 6, NULL, 10) : 0; i > 0; i--) {
            int status = 0;
            CHECK(waitpid(start(false), &status, 0) > 0 && status == 0);
        }
        say("%d", child);
    }
    close(leash[1]);
    reap();
    _exit(0);
}
