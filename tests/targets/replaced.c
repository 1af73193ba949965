// A thread other than the main one runs this program again, as a plain server, when a line of input comes.
#include "target.h"

#include <pthread.h>

static void *allocate(void *unused)
{
    for (;; usleep(100))
        free(keep(malloc(99)));
    return unused;
}

static void *replace(void *unused)
{
    ready();
    next_command();
    execl("/proc/self/exe", "replaced", "again", NULL);
    return unused;
}

int main(int argc, char **argv)
{
    if (is(argv[argc - 1], "again")) {
        for (ready(); next_command(); say("done"))
            keep(malloc(1000));
        return 0;
    }
    void *(*const jobs[])(void *) = {allocate, allocate, replace};
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        pthread_create(&(pthread_t){0}, NULL, jobs[i], NULL);
    for (;;)
        pause();
}
