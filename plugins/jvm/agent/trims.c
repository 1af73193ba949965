// The VM takes the tags of a walk from malloc, which would keep the pages. It frees the last of them in the
// background, over some seconds, so one trim is not enough.
#include "jvm/agent/agent.h"

#include <poll.h>

#define TRIMS 4
#define TRIM_EVERY_NS 1500000000ULL

int malloc_trim(size_t pad) __attribute__((weak)); // musl has none

void trims_start(struct trims *trims)
{
    *trims = (struct trims){.left = malloc_trim ? TRIMS : 0};
    trims_run(trims);
}

int trims_run(struct trims *trims)
{
    uint64_t now = now_ns(CLOCK_MONOTONIC);
    if (trims->left && now >= trims->due_ns) {
        malloc_trim(0);
        trims->left--;
        trims->due_ns = now + TRIM_EVERY_NS;
    }
    return trims->left ? (int)((trims->due_ns - now) / NS_A_MS) + 1 : -1;
}

void trims_finish(struct trims *trims)
{
    for (int wait_ms; (wait_ms = trims_run(trims)) >= 0;)
        poll(NULL, 0, wait_ms);
}
