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

struct counters *tally_reassign(struct tally *tally, uint32_t site, unsigned bank)
{
    tally_spill(tally->site, bank, &tally->counters);
    *tally = (struct tally){.site = site};
    return &tally->counters;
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
        counters_add(tally_of(buffer, cut, site), counters);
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

void tally_report_peak(struct thread *thread)
{
    struct region_peak *peak = &REGION->peak;
    int64_t live = ADD(peak->live_bytes, thread->unreported_bytes) + thread->unreported_bytes;
    thread->unreported_bytes = 0;
    for (int64_t seen; (seen = LOAD(peak->peak_bytes)) < live;)
        SWAP_IF(peak->peak_bytes, seen, live);
}
