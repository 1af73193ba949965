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
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL) ==
          0);
    ready();
    while (next_command())
        say("done");
}
