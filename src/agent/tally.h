// Adding to a site's counters. A thread adds to its own lane, and touches the site itself only when
// another site needs the place.
#pragma once

#include "agent/os.h"
#include "agent/sites.h"

// Atomically, for a thread that has no lane or is emptying a tally.
void tally_spill(uint64_t site, unsigned bank, const struct counters *counters);
void tally_reassign(struct tally *tally, uint32_t site, unsigned bank);
void tally_report_peak(struct thread *thread);

// Between these two calls the thread adds to the bank that the result names.
INLINE uint64_t tally_begin(struct lane *lane)
{
    STORE(lane->changes, lane->changes | 1);
    BARRIER();
    return LOAD(REGION->control.cut);
}

INLINE void tally_end(struct lane *lane)
{
    STORE(lane->changes, lane->changes + 1);
}

INLINE struct counters *tally_of(struct lane *lane, uint64_t cut, uint32_t site)
{
    struct tally *tally = &lane->tallies[CUT_BANK(cut)][site % LANE_TALLIES];
    if (unlikely(tally->site != site))
        tally_reassign(tally, site, CUT_BANK(cut));
    return &tally->counters;
}

INLINE uint32_t tally_birth(uint64_t cut, uint32_t now)
{
    return now > CUT_FLOOR(cut) ? now : CUT_FLOOR(cut);
}

// How long a block lived, which also goes into its site's record.
INLINE uint32_t tally_life(uint32_t site, uint32_t born, uint32_t now)
{
    if (likely(now <= born))
        return 0;
    uint32_t life = now - born, *longest = &REGION_ARRAY(uint32_t, longest)[site_checked(site)];
    for (uint32_t seen; unlikely((seen = LOAD(*longest)) < life);)
        SWAP_IF(*longest, seen, life);
    return life;
}

INLINE void tally_heap_changed(struct thread *thread, int64_t bytes)
{
    thread->unreported_bytes += bytes;
    if (unlikely((uint64_t)(thread->unreported_bytes + PEAK_STEP) > 2 * PEAK_STEP))
        tally_report_peak(thread);
}
