// Allocates before main, and ends as its argument says.
#include "target.h"

#include <signal.h>

__attribute__((constructor)) static void before_main(void)
{
    keep(malloc(1234)); // @constructor
}

int main(int argc, char **argv)
{
    const char *ending = argv[argc - 1];
    keep(malloc(4321)); // @main
    say("output");
    if (is(ending, "crash"))
        raise(SIGSEGV);
    if (is(ending, "wait"))
        pause();
    if (is(ending, "daemon") && fork() == 0) {
        say("%d", getpid());
        CHECK(!next_command());
    }
    return is(ending, "fail") ? 9 : 0;
}
