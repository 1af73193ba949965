#include "agent/counting/throttle.h"

#include "agent/os.h"

// A burst may use up the allowance of this much time at once: 40 ms of exact counting.
#define BURST_NS 800000000

static void raise_from(uint64_t interval)
{
    uint64_t next = 2 * interval < THROTTLE_INTERVAL_MIN ? THROTTLE_INTERVAL_MIN : 2 * interval;
    if (next <= THROTTLE_INTERVAL_MAX)
        SWAP_IF(REGION->control.sample_bytes, interval, next);
}

// A leaky bucket. True if it has overflowed, which empties it.
static bool overdraws(uint64_t cost_ns, uint64_t percent)
{
    uint64_t now = (uint64_t)os_ticks() << TICK_SHIFT, *paid_until = &REGION->cost.paid_until_ns;
    uint64_t seen = LOAD(*paid_until), next = (seen > now ? seen : now) + cost_ns * 100 / percent;
    bool overdrawn = next - now > BURST_NS;
    return SWAP_IF(*paid_until, seen, overdrawn ? now : next) && overdrawn;
}

void throttle_charge(struct thread *thread)
{
    // More has piled up only by unwinding for mappings, which no interval would make cheaper.
    uint64_t cost_ns = thread->cost_ns < 2 * THROTTLE_BATCH_NS ? thread->cost_ns : 2 * THROTTLE_BATCH_NS;
    thread->cost_ns = 0;
    if (!LOAD(REGION->control.automatic))
        return;
    uint64_t interval = LOAD(REGION->control.sample_bytes);
    ADD(REGION->cost.recording_ns, cost_ns);
    // Otherwise a hundred threads would each hold the old interval's work against the new one.
    bool is_current = thread->charged_interval == (uint32_t)interval;
    thread->charged_interval = (uint32_t)interval;
    if (is_current && overdraws(cost_ns, throttle_percent(interval)))
        raise_from(interval);
}

void throttle_add_sample(struct thread *thread, uint64_t weight_blocks, uint32_t stack_ns)
{
    if (!LOAD(REGION->control.automatic))
        return;
    uint64_t blocks = weight_blocks >> WEIGHT_SHIFT, skipped = blocks ? blocks - 1 : 0;
    ADD(REGION->cost.skipping_ns, skipped * COST_SKIP_NS);
    ADD(REGION->cost.saved_ns, skipped * (COST_ALLOC_NS + COST_FREE_NS + stack_ns));
    throttle_add(thread, COST_SAMPLE_NS);
}
