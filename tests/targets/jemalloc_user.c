// Uses jemalloc through its own interface, which is preloaded or linked in.
//   fill    three threads allocate blocks of every kind and free some, one through a cache of `tcache.create`
//   stats   jemalloc's own figures in bytes: allocated, active, and dirty or muzzy
//   lose    drops the pointers to 10 blocks of 3072 bytes, and to as many from malloc()
//   churn   starts threads that replace lists of blocks without pause, and lose none
//   twice   frees a block twice
//   fork    answers with the pid of a child that only waits
#include "target.h"

#include <pthread.h>
#include <signal.h>

#define THREADS 3
#define SLOTS 4096
#define LISTS 16
#define FLAG_CACHE(cache) ((int)((cache) + 2) << 8) // MALLOCX_TCACHE

__attribute__((weak)) void *mallocx(size_t size, int flags);
__attribute__((weak)) void dallocx(void *block, int flags);
__attribute__((weak)) int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size);

static void *volatile held[THREADS][SLOTS];
static void *volatile lists[THREADS][LISTS];
static pthread_barrier_t barrier;

static void *take(size_t size, int flags)
{
    void *block = mallocx(size, flags);
    CHECK(block);
    return memset(block, 0xa5, size);
}

static void *fill(void *argument)
{
    size_t self = (size_t)argument, size = sizeof(unsigned);
    unsigned cache = 0;
    CHECK(self != 1 || mallctl("tcache.create", &cache, &size, NULL, 0) == 0);
    int flags = self == 1 ? FLAG_CACHE(cache) : 0;
    for (size_t i = 0; i < SLOTS; i++)
        held[self][i] = take(i % 64 == 1 ? 15000 + i * 53 : 1 + i * 7 % 900, flags);
    for (size_t i = 0; i < SLOTS; i++) {
        if (i % 3 == 1) {
            dallocx(held[self][i], flags);
            held[self][i] = NULL;
        }
    }
    pthread_barrier_wait(&barrier);
    if (!self)
        return NULL;
    for (;;)
        pause();
}

// The lists are longer than a cache, so that caches are filled and flushed all the time.
static void *churn(void *argument)
{
    for (size_t turn = 0;; turn++) {
        void *volatile *head = &lists[(size_t)argument][turn % LISTS];
        for (void **node; (node = *head); dallocx(node, 0))
            *head = *node;
        for (size_t i = turn % 7 ? 300 : 3; i > 0; i--) {
            void **node = mallocx(turn % 7 ? 16 + turn % 5 * 200 : 20000 + turn % 11 * 9000, 0);
            *node = *head;
            *head = node;
        }
    }
    return NULL;
}

static void start_threads(void *(*work)(void *), size_t first)
{
    for (size_t i = first; i < THREADS; i++)
        CHECK(pthread_create(&(pthread_t){0}, NULL, work, (void *)i) == 0);
}

static size_t statistic(const char *name)
{
    size_t value, size = sizeof value;
    CHECK(mallctl(name, &value, &size, NULL, 0) == 0);
    return value;
}

static void say_statistics(void)
{
    CHECK(mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t)) == 0);
    say("%zu %zu %zu", statistic("stats.allocated"), statistic("stats.active"),
        (statistic("stats.arenas.4096.pdirty") + statistic("stats.arenas.4096.pmuzzy")) *
            statistic("arenas.page"));
}

// In a thread that ends, so that no register or frame keeps a pointer.
static void *lose(void *unused)
{
    for (int i = 0; i < 10; i++) {
        keep(take(3072, 0));
        keep(memset(malloc(3072), 0xa5, 3072));
    }
    return unused;
}

static void fork_idle_child(void)
{
    pid_t child = fork();
    if (child) {
        say("%d", child);
        return;
    }
    allow_tracing();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;)
        pause();
}

int main(void)
{
    CHECK(mallctl && pthread_barrier_init(&barrier, NULL, THREADS) == 0);
    ready();
    for (const char *command; (command = next_command());) {
        pthread_t thread;
        if (is(command, "stats")) {
            say_statistics();
            continue;
        }
        if (is(command, "fork")) {
            fork_idle_child();
            continue;
        }
        if (is(command, "fill")) {
            start_threads(fill, 1);
            fill(0);
        } else if (is(command, "lose")) {
            CHECK(pthread_create(&thread, NULL, lose, NULL) == 0 && pthread_join(thread, NULL) == 0);
        } else if (is(command, "twice")) {
            void *block = take(100, 0);
            dallocx(block, 0);
            dallocx(block, 0);
        } else {
            CHECK(is(command, "churn"));
            start_threads(churn, 0);
        }
        say("ok");
    }
    _exit(0);
}
