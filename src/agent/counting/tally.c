#include "agent/counting/tally.h"

static void tally_spill(uint64_t site, unsigned bank, const struct counters *counters)
{
    struct counters *total = &site_at(site)->banks[bank];
    if (counters->allocs) {
        ADD(total->allocs, counters->allocs);
        ADD(total->alloc_bytes, counters->alloc_bytes);
    }
    if (counters->frees | counters->freed_bytes) {
        ADD(total->frees, counters->frees);
        ADD(total->freed_bytes, counters->freed_bytes);
    }
    if (counters->temporary)
        ADD(total->temporary, counters->temporary);
    if (counters->life_ticks)
        ADD(total->life_ticks, counters->life_ticks);
}

void tally_assign(struct thread_buffer *buffer, uint64_t cut, uint32_t site)
{
    struct tally *tally = tally_place(buffer, cut, site);
    if (tally->site != site) {
        tally_spill(tally->site, CUT_BANK(cut), &tally->counters);
        tally->counters = (struct counters){0};
        tally->site = site;
    }
    peak_open(buffer, cut, site);
}

void tally_read_clock(struct thread *thread)
{
    uint32_t before = thread->now;
    if (os_ticks_for(thread) != before)
        peak_new_tick(thread->thread_buffer);
}

uint64_t tally_open(struct thread_buffer *buffer)
{
    while (!buffer) {
        uint64_t cut = LOAD(REGION->control.cut);
        __sync_fetch_and_add(&REGION->usage.unbuffered_adding[CUT_BANK(cut)], 1);
        if (LOAD(REGION->control.cut) == cut)
            return cut;
        tally_close(NULL, cut);
    }
    return tally_begin(buffer);
}

void tally_add(struct thread_buffer *buffer, uint64_t cut, uint32_t site, const struct counters *counters)
{
    if (buffer)
        counters_add(&tally_of(buffer, cut, site)->counters, counters);
    else
        tally_spill(site, CUT_BANK(cut), counters);
}

void tally_close(struct thread_buffer *buffer, uint64_t cut)
{
    if (buffer) {
        tally_end(buffer);
        return;
    }
    ADD(REGION->usage.unbuffered_changes, 1);
    __sync_fetch_and_sub(&REGION->usage.unbuffered_adding[CUT_BANK(cut)], 1);
}
