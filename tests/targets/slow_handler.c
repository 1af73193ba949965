// Its handler for SIGUSR1 says "in", and returns at the next command.
#include "target.h"

#include <signal.h>

static void on_signal(int signal)
{
    (void)signal;
    say("in");
    next_command();
}

int main(void)
{
    signal(SIGUSR1, on_signal);
    ready();
    while (next_command())
        say("done");
}
