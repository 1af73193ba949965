// Threads that allocate without pause and check their data. `churn THREADS [timer]`.
#include "target.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

#define SLOTS 256

static atomic_bool ending;
static atomic_ulong started, rounds, ticks;

static void *churn(void *seed)
{
    started++;
    unsigned char *blocks[SLOTS] = {0};
    size_t sizes[SLOTS] = {0};
    for (uint64_t random = (uintptr_t)seed; !ending; rounds++) {
        random = random * 6364136223846793005 + 1442695040888963407;
        size_t slot = random >> 56, size = (random >> 20) % 700 + 1;
        CHECK(!blocks[slot] || (blocks[slot][0] == slot && blocks[slot][sizes[slot] - 1] == slot));
        errno = 4242;
        if (random >> 40 & 3) {
            free(blocks[slot]);
            blocks[slot] = random >> 44 & 1 ? malloc(size) : calloc(size, 1);
        } else {
            blocks[slot] = realloc(blocks[slot], size);
        }
        CHECK(blocks[slot] && errno == 4242);
        blocks[slot][0] = blocks[slot][size - 1] = (unsigned char)slot;
        sizes[slot] = size;
    }
    for (size_t slot = 0; slot < SLOTS; slot++)
        free(blocks[slot]);
    return NULL;
}

static void on_tick(int signal)
{
    (void)signal;
    for (volatile int spin = 0; spin < 2000; spin++) // so that stops often find a handler running
        continue;
    ticks++;
}

int main(int argc, char **argv)
{
    static pthread_t threads[1000];
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 4;
    for (long i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, churn, (void *)(i + 1)) == 0);
    if (argc > 2) {
        sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
        setitimer(ITIMER_PROF, &(struct itimerval){.it_interval.tv_usec = 100, .it_value.tv_usec = 100},
                  NULL);
    }
    while (started < (unsigned long)count) // a thread starts with every signal blocked
        usleep(100);
    ready();
    while (next_command()) { // it answers once the threads have shown that they still work
        for (unsigned long from = rounds; rounds < from + 1000;)
            usleep(100);
        say("done");
    }
    ending = true;
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}
