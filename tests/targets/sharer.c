// A helper process that shares our memory, and calls malloc and free all the time. `late` starts it on the
// first line of input. Every line checks that it is still alive.
#include "target.h"

#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

static volatile unsigned long rounds;

static int help(void *unused)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    allow_tracing();
    for (;; rounds++)
        free(keep(malloc(100)));
    return unused != NULL;
}

static pid_t start(void)
{
    static char stack[1 << 18];
    return clone(help, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL);
}

int main(int argc, char **argv)
{
    pid_t helper = is(argv[argc - 1], "late") ? 0 : start();
    while (helper && !rounds)
        sched_yield();
    for (ready(); next_command(); say("done")) {
        helper = helper ?: start();
        for (unsigned long before = rounds; rounds - before < 2; sched_yield())
            CHECK(waitpid(helper, NULL, WNOHANG) == 0);
    }
}
