// One thread queues numbered signals to another, which allocates. None may be lost, repeated or invented.
#include "target.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

static atomic_int sent, received;
static atomic_bool ending;

static void on_signal(int signal, siginfo_t *info, void *context)
{
    CHECK(context && signal == SIGRTMIN && info->si_value.sival_int == received);
    received++;
}

static void *churn(void *unused)
{
    while (!ending || received != sent)
        free(keep(malloc(32)));
    return unused;
}

int main(void)
{
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (int signal = 1; signal < NSIG; signal++)
        sigaction(signal, &action, NULL);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, churn, NULL) == 0);
    ready();
    for (struct timeval now;
         select(1, &(fd_set){{1}}, NULL, NULL, (now = (struct timeval){.tv_usec = 20}, &now)) == 0;)
        for (int burst = 0; burst < 4 && sent - received < 500; burst++)
            CHECK(pthread_sigqueue(thread, SIGRTMIN, (union sigval){.sival_int = sent++}) == 0);
    ending = true;
    alarm(30);
    pthread_join(thread, NULL);
    CHECK(sent > 0);
}
