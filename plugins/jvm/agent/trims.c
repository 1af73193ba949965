// The VM takes the tags of a walk from malloc, which would keep the pages. It frees the last of them in the
// background, over some seconds, so one trim is not enough.
#include "jvm/agent/agent.h"

#include <poll.h>
#include <pthread.h>

#define TRIMS 5
#define FIRST_GAP_NS 1000000000ULL // each is twice the one before

int malloc_trim(size_t pad) __attribute__((weak)); // musl has none

void trims_start(struct trims *trims)
{
    *trims = (struct trims){.left = malloc_trim ? TRIMS : 0};
    trims_run(trims);
}

int trims_run(struct trims *trims)
{
    uint64_t now = now_ns(CLOCK_MONOTONIC);
    if (malloc_trim && trims->left && now >= trims->due_ns) {
        malloc_trim(0);
        trims->due_ns = now + (FIRST_GAP_NS << (TRIMS - trims->left--));
    }
    return trims->left ? (int)((trims->due_ns - now) / NS_A_MS) + 1 : -1;
}

void trims_finish(struct trims *trims)
{
    pthread_setname_np(pthread_self(), "meminspect-trim");
    for (int wait_ms; (wait_ms = trims_run(trims)) >= 0;)
        poll(NULL, 0, wait_ms);
}
