// Waits in sigsuspend() for SIGUSR1, which is blocked at all other times, and says when it has come.
#include "target.h"

#include <signal.h>

static void on_signal(int signal)
{
    (void)signal;
}

int main(void)
{
    sigset_t blocked, usual;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    CHECK(signal(SIGUSR1, on_signal) != SIG_ERR && sigprocmask(SIG_BLOCK, &blocked, &usual) == 0);
    for (ready();; say("woken"))
        sigsuspend(&usual);
}
