// Threads that do little but call the allocator, in all of its ways, and lose nothing. They swap blocks
// through one table, so that blocks pass between their caches; one of them keeps starting threads that soon
// end.
// `restless STEPS` has them do that much other work between calls, which makes them quicker to stop.
#include "target.h"

#include <pthread.h>
#include <stdatomic.h>

#define THREADS 3
#define SLOTS 4096
#define BURST 600

static void *_Atomic slots[SLOTS];
static atomic_ulong seeds, rounds;
static int other_work; // between calls

static void replace(unsigned *seed)
{
    unsigned how = (unsigned)rand_r(seed) % 64;
    size_t size = 1 + (size_t)rand_r(seed) % (how < 3 ? 1500000 : how < 12 ? 30000 : 200);
    void *_Atomic *slot = &slots[rand_r(seed) % SLOTS], *block = NULL;
    if (how % 8 == 1)
        CHECK(posix_memalign(&block, 32UL << rand_r(seed) % 11, size) == 0);
    else
        block = how % 8 == 2 ? realloc(atomic_exchange(slot, NULL), size) : malloc(size);
    CHECK(block);
    for (int i = 0; i < other_work; i++)
        block = keep(block);
    free(atomic_exchange(slot, block));
}

static void *work_briefly(void *unused)
{
    void *burst[BURST];
    unsigned seed = (unsigned)++seeds;
    size_t size = 1 + (size_t)rand_r(&seed) % 2000;
    for (int i = 0; i < BURST; i++)
        burst[i] = malloc(size);
    for (int i = 0; i < BURST; i++) {
        free(burst[i]);
        burst[i] = NULL;
        replace(&seed);
    }
    rounds++;
    return unused;
}

static void *work(void *in_new_threads)
{
    for (pthread_t thread;;) {
        work_briefly(NULL);
        if (in_new_threads && rounds % 16 == 0)
            CHECK(pthread_create(&thread, NULL, work_briefly, NULL) == 0 && pthread_join(thread, NULL) == 0);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    other_work = argc > 1 ? atoi(argv[1]) : 0;
    work_briefly(NULL);
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&thread, NULL, work, (void *)(size_t)!i) == 0);
    ready();
    while (next_command())
        say("%lu", (unsigned long)rounds);
    _exit(0);
}
