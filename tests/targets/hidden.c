// Takes or frees 64 MiB in ways that the agent cannot see, as an unknown allocator might.
#include "target.h"

#include <alloca.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define SIZE (64L << 20)
#define BLOCK 1000

static char *bare_mmap(long flags)
{
    return (char *)bare_syscall(SYS_mmap, 0, SIZE, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
}

// A pool whose blocks all go at once, with no call that anyone could hook.
NOINLINE void *pool_get(size_t size);
NOINLINE void *pool_get(size_t size)
{
    static char *next;
    next = next ?: bare_mmap(MAP_PRIVATE);
    return keep(next += size);
}

// Frees a run of neighbours with one call, by making glibc take them for one chunk.
static void free_a_run(void)
{
    size_t *first = keep(malloc(8000));
    for (int i = 0; i < 2000; i++)
        keep(malloc(8000));
    size_t *guard = keep(malloc(8000)), *header = keep(first - 1);
    *header = (size_t)((char *)guard - (char *)first) | (*header & 7);
    free(keep(first));
}

NOINLINE static void grow_stack(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    limit.rlim_cur = 2 * SIZE;
    setrlimit(RLIMIT_STACK, &limit);
    for (long i = 0; i < SIZE / BLOCK; i++)
        keep(memset(alloca(BLOCK), 1, BLOCK));
}

// All of this is seen, but RSS and the counts are never of the same moment.
static void *remap_for_ever(void *unused)
{
    for (;;) {
        char *pages =
            mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        munmap(pages, SIZE);
    }
    return unused;
}

int main(void)
{
    char *early = malloc(SIZE);
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        if (is(command, "bare") || is(command, "shared"))
            memset(bare_mmap(is(command, "bare") ? MAP_PRIVATE : MAP_SHARED), 1, SIZE);
        else if (is(command, "run"))
            free(early), early = NULL, free_a_run();
        else if (is(command, "early"))
            memset(keep(early), 1, SIZE);
        else if (is(command, "stack"))
            grow_stack();
        else if (is(command, "remap"))
            pthread_create(&(pthread_t){0}, NULL, remap_for_ever, NULL);
        else if (is(command, "busy"))
            memset(bare_mmap(MAP_PRIVATE), 1, SIZE);
        for (long i = 0; is(command, "busy") && i < 2 * SIZE / BLOCK; i++)
            free(keep(malloc(BLOCK)));
        for (long i = 0; is(command, "large") && i < 1000; i++)
            free(keep(malloc(SIZE / BLOCK)));
        for (long i = 0; is(command, "pool") && i < SIZE / BLOCK - 1; i++)
            pool_get(BLOCK);
        for (long i = 0; is(command, "honest") && i < SIZE / 32; i++)
            keep(malloc(1));
    }
}
