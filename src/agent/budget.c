// The agent needs no inspector to stay within its budget, so the target can grow as fast as it likes. The
// interval depends only on the past, and each block keeps the weight that it was sampled with: estimates stay
// unbiased.
#include "agent/budget.h"

#include "agent/counting/poisson.h"

#define DRAW_BYTES (32 << 10)
#define INTERVAL_MIN 1024
#define STACK_INTERVAL_MIN 4096
#define SPARE_DOUBLINGS 2 // for samples that cost more than we reckon, as the first of each site does
#define DOUBLINGS_MAX 8
#define SCRAPS_SHARE 8 // blocks always get one such part of what is left

static struct budget *shared_budget(void)
{
    return config.settings.family ? &config.settings.family->budget : &REGION->budget;
}

static bool draw(uint64_t bytes, bool for_child)
{
    struct budget *budget = shared_budget();
    uint64_t limit = LOAD(budget->granted), kept = for_child ? 0 : LOAD(budget->for_children);
    if (for_child && !LOAD(budget->chosen_limit)) // rather than leave one uncounted
        limit += limit - LOAD(budget->returned);
    for (uint64_t drawn; (drawn = LOAD(budget->drawn)) + bytes + kept <= limit;)
        if (SWAP_IF(budget->drawn, drawn, drawn + bytes))
            return true;
    return false;
}

bool budget_admit_child(void)
{
    return draw(LAYOUT.fixed_bytes + REGION_BASE_BYTES, true);
}

static uint64_t allowance(void)
{
    return REGION_BASE_BYTES + LOAD(REGION->usage.drawn_bytes);
}

static uint64_t reserve(void)
{
    return REGION_RESERVE_BYTES + LOAD(REGION->usage.drawn_bytes) / 4;
}

static bool extend(uint64_t missing)
{
    uint64_t bytes = (missing * 4 / 3 | (DRAW_BYTES - 1)) + 1;
    if (LAYOUT.fixed_bytes + allowance() + bytes > LAYOUT.memory_limit || !draw(bytes, false))
        return false;
    ADD(REGION->usage.drawn_bytes, bytes);
    return true;
}

static void raise_interval(uint64_t wanted)
{
    uint64_t interval = INTERVAL_MIN;
    while (interval < wanted && interval < SAMPLE_BYTES_MAX)
        interval *= 2;
    if (interval > LOAD(REGION->control.thinned_sample_bytes))
        STORE(REGION->control.thinned_sample_bytes, interval);
    if (interval > LOAD(REGION->control.sample_bytes)) {
        STORE(REGION->control.sample_bytes, interval);
        budget_note(SHORTAGE_THINNED);
    }
}

// How often the heap can still double. One that is beyond the limit is mostly untouched, and has no bound.
static uint64_t doublings_left(uint64_t live_bytes)
{
    uint64_t times = LOAD(shared_budget()->most_bytes) / (live_bytes + 1);
    uint64_t doublings = times ? 63 - __builtin_clzll(times) + SPARE_DOUBLINGS : DOUBLINGS_MAX;
    return doublings < DOUBLINGS_MAX ? doublings : DOUBLINGS_MAX;
}

// Each doubling of the heap gets as many samples as the next, which keeps the relative error even. Blocks
// come ever closer to half of the reserve, and leave the rest to new stacks for as long as they can.
static void thin(uint64_t used, uint64_t exact_limit)
{
    uint64_t left = used < allowance() ? allowance() - used : 0, for_stacks = reserve() / 2;
    uint64_t for_blocks = left > for_stacks + left / SCRAPS_SHARE ? left - for_stacks : left / SCRAPS_SHARE;
    int64_t counted = LOAD(REGION->peak.live_bytes);
    uint64_t live_bytes = counted > 0 ? counted : 0, step = for_blocks / doublings_left(live_bytes);
    STORE(REGION->usage.thin_bytes, used + step - exact_limit);
    if (step) // two thirds, rounded up, is the nearest power of two
        raise_interval(live_bytes / (step / BLOCK_COST_BYTES + 1) / 3 * 2);
}

void budget_spare_stacks(uint64_t left, uint64_t room)
{
    uint64_t scarcity = room / (left + 1);
    if (scarcity)
        raise_interval(STACK_INTERVAL_MIN * scarcity * scarcity);
}

bool budget_charge(uint64_t bytes, enum need need)
{
    uint64_t used = LOAD(REGION->usage.bytes) + bytes, exact_limit = allowance() - reserve();
    if (used > exact_limit && !extend(used - exact_limit)) {
        if (need == NEED_SPEED)
            return false;
        if (used > exact_limit + LOAD(REGION->usage.thin_bytes))
            thin(used, exact_limit);
        uint64_t limit = allowance() - reserve() * (NEED_COUNTING - need) / 8;
        if (used > limit)
            return false;
        if (need == NEED_STACK)
            budget_spare_stacks(limit - used, reserve() / 4);
    }
    ADD(REGION->usage.bytes, bytes);
    return true;
}

uint32_t region_claim(uint32_t *used, uint32_t first, uint32_t count, uint32_t capacity, uint64_t bytes,
                      enum need need)
{
    // Look first, so that the counters stop rising once we are full and cannot wrap.
    if ((uint64_t)first + LOAD(*used) + count > capacity || !budget_charge(bytes, need))
        return UINT32_MAX;
    uint64_t index = (uint64_t)first + ADD(*used, count);
    return index + count <= capacity ? (uint32_t)index : UINT32_MAX;
}

void budget_note(enum shortage shortage)
{
    if (!(LOAD(REGION->usage.shortages) & shortage))
        __sync_fetch_and_or(&REGION->usage.shortages, shortage);
}

void region_drop(void)
{
    ADD(REGION->usage.dropped, 1);
}
