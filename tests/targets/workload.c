// The benchmarks' allocation pattern: stacks of about 18 frames, 64 of them, over a ring of live blocks.
// Each command is "PAIRS RUN LIVE THREADS SHARED": how many malloc/free pairs each thread makes, how many in
// a row come from one stack, how many blocks each thread keeps, and whether threads free each other's.
// It answers with the nanoseconds of CPU time for one pair.
#include "target.h"

#include <pthread.h>
#include <time.h>

#define LIVE_MAX 20000000

struct worker {
    pthread_t thread;
    void **ring;
    uint64_t at, random;
    long ns;
} __attribute__((aligned(128)));

static long pairs, run, live, shared;
static size_t fixed_size;
static struct worker workers[2];
static void *rings[2][LIVE_MAX];

NOINLINE static void allocate(struct worker *worker)
{
    for (long i = 0; i < run; i++) {
        uint64_t at = worker->at++ % (uint64_t)live;
        free(worker->ring[at]);
        worker->ring[at] = malloc(fixed_size ?: 16 + at * 40503 % 15 * 16);
    }
}

NOINLINE static void level0(struct worker *worker, unsigned path)
{
    keep((void *)(uintptr_t)path);
    allocate(worker);
}

// Each level calls the next from one of two places, by a bit of the path.
#define LEVEL(name, next)                                           \
    NOINLINE static void name(struct worker *worker, unsigned path) \
    {                                                               \
        if (path & 1) {                                             \
            next(worker, path >> 1);                                \
            __asm__ volatile("nop");                                \
        } else {                                                    \
            next(worker, path >> 1);                                \
        }                                                           \
    }

// clang-format off
LEVEL(level1, level0) LEVEL(level2, level1) LEVEL(level3, level2) LEVEL(level4, level3) LEVEL(level5, level4)
LEVEL(level6, level5) LEVEL(level7, level6) LEVEL(level8, level7) LEVEL(level9, level8) LEVEL(level10, level9)
LEVEL(level11, level10) LEVEL(level12, level11) LEVEL(level13, level12) LEVEL(level14, level13)
LEVEL(level15, level14) LEVEL(level16, level15) LEVEL(level17, level16) LEVEL(level18, level17)
    // clang-format on

    static long cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static pthread_barrier_t barrier;

static void *work(void *argument)
{
    struct worker *worker = argument;
    long began = cpu_ns(), rounds = pairs / run, swap_every = 20000 / run;
    for (long round = 0; round < rounds; round++) {
        worker->random = worker->random * 6364136223846793005 + 1442695040888963407;
        level13(worker, worker->random >> 58);
        if (shared && round % swap_every == swap_every - 1) { // each goes on with the other's blocks
            pthread_barrier_wait(&barrier);
            worker->ring = rings[worker->ring == rings[0]];
        }
    }
    worker->ns = cpu_ns() - began;
    return NULL;
}

// "spread SITES BLOCKS": that many stacks, which keep that many blocks between them.
static void spread(long sites, long blocks)
{
    live = blocks;
    run = blocks / sites;
    workers[0].ring = rings[0];
    for (unsigned path = 0; path < sites; path++)
        level18(&workers[0], path);
}

int main(void)
{
    pthread_barrier_init(&barrier, NULL, 2);
    ready();
    for (const char *command; (command = next_command());) {
        long threads = 1, sites = 0, blocks = 0;
        if (is(command, "touch")) { // so that there is something new to read
            free(keep(malloc(1)));
            say("done");
            continue;
        }
        if (sscanf(command, "heap %ld", &blocks) == 1) { // that many MiB, from 32 stacks
            fixed_size = 16384;
            spread(32, blocks * 64);
            say("done");
            continue;
        }
        if (sscanf(command, "spread %ld %ld", &sites, &blocks) == 2) {
            spread(sites, blocks);
            say("done");
            continue;
        }
        CHECK(sscanf(command, "%ld %ld %ld %ld %ld", &pairs, &run, &live, &threads, &shared) == 5);
        for (long i = 0; i < threads; i++) {
            workers[i].ring = rings[i];
            CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
        }
        for (long i = 0; i < threads; i++)
            pthread_join(workers[i].thread, NULL);
        say("%.2f", (double)(workers[0].ns + workers[threads - 1].ns) / 2 / (double)pairs);
    }
}
