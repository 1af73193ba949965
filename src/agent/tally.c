#include "agent/tally.h"

void tally_spill(uint64_t site, unsigned bank, const struct counters *counters)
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

void tally_report_peak(struct thread *thread)
{
    struct region_peak *peak = &REGION->peak;
    int64_t live = ADD(peak->live_bytes, thread->unreported_bytes) + thread->unreported_bytes;
    thread->unreported_bytes = 0;
    for (int64_t seen; (seen = LOAD(peak->peak_bytes)) < live;)
        SWAP_IF(peak->peak_bytes, seen, live);
}
