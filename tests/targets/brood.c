// A parent and one child, each with a site of its own. Both end at the end of the input.
#include "target.h"

#include <sys/wait.h>

NOINLINE static void live_as_child(int lifeline)
{
    for (int i = 0; i < 3; i++)
        keep(malloc(7000)); // @child
    say("%d", getpid());
    char byte;
    CHECK(read(lifeline, &byte, 1) == 0);
    _exit(0);
}

int main(void)
{
    int lifeline[2];
    CHECK(pipe(lifeline) == 0);
    allow_tracing();
    keep(malloc(50)); // @tiny
    for (int i = 0; i < 5; i++)
        keep(malloc(1000)); // @parent
    say("%d", getpid());
    if (fork() == 0) {
        close(lifeline[1]);
        live_as_child(lifeline[0]);
    }
    while (next_command())
        continue;
    close(lifeline[1]);
    CHECK(wait(NULL) > 0);
}
