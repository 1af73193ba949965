// Keeps our own resident memory to what we use. malloc holds on to what a report has freed, and as small
// lasting blocks settle into those gaps, each later report touches a few new pages.
#include "base/clock.h"
#include "inspect/inspection.h"

#include <malloc.h>

#define TRIM_EVERY_MS 5000 // not every tick, which would have to fault its buffers in again

// malloc_trim() leaves the top of any other arena alone, and a scan runs on a thread of its own.
static bool use_one_arena(struct inspection *inspection, struct error *err)
{
    (void)inspection;
    (void)err;
    mallopt(M_ARENA_MAX, 1);
    return true;
}

static void give_back(struct inspection *inspection)
{
    (void)inspection;
    static uint64_t next_ms;
    if (clock_now_ms() < next_ms)
        return;
    malloc_trim(0);
    next_ms = clock_now_ms() + TRIM_EVERY_MS;
}

static const struct extension extension = {.start = use_one_arena, .waiting = give_back};
REGISTER(extensions, extension);
