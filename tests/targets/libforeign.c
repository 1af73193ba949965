// Preloaded into an interpreter: a thread that the interpreter knows nothing of, and that keeps allocating.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void *allocate(void *unused)
{
    for (;; usleep(200))
        free(malloc(777)); // @foreign
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&thread, NULL, allocate, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
