// Threads that realloc and free each other's blocks. It answers "ALLOCS FREES BLOCKS BYTES", all its own.
// "threads N" starts N short-lived threads instead, with stacks of many sizes.
#include "target.h"

#include <pthread.h>
#include <stdatomic.h>

#define THREADS 4

static _Atomic(size_t *) slots[64];
static atomic_long allocs, frees, bytes;
static pthread_barrier_t barrier;

NOINLINE static void trade(uint64_t random)
{
    size_t size = sizeof size + (random >> 20) % 3000, *block = atomic_exchange(&slots[random >> 58], NULL);
    frees += block != NULL;
    bytes += (long)size - (long)(block ? *block : 0);
    allocs++;
    *(block = realloc(block, size)) = size; // @trade
    if ((block = atomic_exchange(&slots[random >> 50 & 63], block))) {
        frees++;
        bytes -= (long)*block;
        free(block);
    }
}

static void *work(void *seed)
{
    for (uint64_t random = (uintptr_t)seed;;) {
        pthread_barrier_wait(&barrier);
        for (int i = 0; i < 100000; i++)
            trade(random = random * 6364136223846793005 + 1442695040888963407);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static void *brief(void *unused)
{
    free(keep(malloc(40))); // @brief
    return unused;
}

static void start_many(long count)
{
    for (long i = 0; i < count; i++) {
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, i % 2 ? 16384 : 65536 + i * 7919 % 4000 * 4096);
        CHECK(pthread_create(&thread, &attributes, brief, NULL) == 0 && pthread_join(thread, NULL) == 0);
    }
}

int main(void)
{
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (long i = 0; i < THREADS; i++)
        CHECK(pthread_create(&(pthread_t){0}, NULL, work, (void *)(i + 1)) == 0);
    ready();
    for (const char *command; (command = next_command());
         say("%ld %ld %ld %ld", allocs, frees, allocs - frees, bytes)) {
        if (strncmp(command, "threads ", 8) == 0) {
            start_many(strtol(command + 8, NULL, 10));
        } else {
            pthread_barrier_wait(&barrier);
            pthread_barrier_wait(&barrier);
        }
    }
    _exit(0);
}
