// Many threads that wait. `sleepers THREADS`.
#include "target.h"

#include <pthread.h>

static void *rest(void *unused)
{
    pause();
    fail(__FILE__, __LINE__, unused ? "" : "pause never returns");
}

int main(int argc, char **argv)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 65536);
    for (long count = strtol(argv[argc - 1], NULL, 10); count > 0; count--)
        CHECK(pthread_create(&(pthread_t){0}, &small, rest, NULL) == 0);
    ready();
    while (next_command())
        say("done");
}
