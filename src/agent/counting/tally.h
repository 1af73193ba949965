// Adding to a site's counters. A thread adds to its own thread buffer, and touches the site itself only when
// another site needs the place.
#pragma once

#include "agent/counting/peak.h"
#include "agent/counting/poisson.h"
#include "agent/counting/sites.h"
#include "agent/os.h"

// The slow way, for any thread; `thread_buffer` may be NULL. Between the two calls it adds to the bank that
// the result names, with tally_add().
uint64_t tally_open(struct thread_buffer *buffer);
void tally_add(struct thread_buffer *buffer, uint64_t cut, uint32_t site, const struct counters *counters);
void tally_close(struct thread_buffer *buffer, uint64_t cut);
void tally_assign(struct thread_buffer *buffer, uint64_t cut, uint32_t site);
void tally_read_clock(struct thread *thread);

// Between these two calls the thread adds to the bank that the result names.
INLINE uint64_t tally_begin(struct thread_buffer *buffer)
{
    STORE(buffer->changes, buffer->changes | 1);
    BARRIER();
    return LOAD(REGION->control.cut);
}

INLINE void tally_end(struct thread_buffer *buffer)
{
    STORE(buffer->changes, buffer->changes + 1);
}

// The tally that `site` maps to, which may hold another site.
INLINE struct tally *tally_place(struct thread_buffer *buffer, uint64_t cut, uint32_t site)
{
    return &buffer->tallies[0][0] + (CUT_BANK(cut) * THREAD_BUFFER_TALLIES + site % THREAD_BUFFER_TALLIES);
}

// The open tally of `site`.
INLINE struct tally *tally_of(struct thread_buffer *buffer, uint64_t cut, uint32_t site)
{
    struct tally *tally = tally_place(buffer, cut, site);
    if (unlikely(tally->open_site != site))
        tally_assign(buffer, cut, site);
    return tally;
}

// os_ticks_for(), for a thread that has a thread buffer.
INLINE uint32_t tally_now(struct thread *thread)
{
    if (unlikely(!os_ticks_hold(thread)))
        tally_read_clock(thread);
    return thread->now;
}

INLINE uint32_t tally_birth(uint64_t cut, uint32_t now)
{
    return now > CUT_FLOOR(cut) ? now : CUT_FLOOR(cut);
}

INLINE uint32_t tally_age(uint32_t born, uint32_t now)
{
    return now > born ? now - born : 0;
}

INLINE uint32_t *tally_longest(uint32_t site)
{
    return &REGION_ARRAY(uint32_t, longest)[site_checked(site)];
}

// Whether a block of the site has lived as long before.
INLINE bool tally_has_seen(uint32_t site, uint32_t born, uint32_t now)
{
    return likely(now <= born) || now - born <= LOAD(*tally_longest(site));
}

// How long a block lived, which also goes into its site's record.
INLINE uint32_t tally_life(uint32_t site, uint32_t born, uint32_t now)
{
    uint32_t life = tally_age(born, now);
    for (uint32_t seen; life && unlikely((seen = LOAD(*tally_longest(site))) < life);)
        SWAP_IF(*tally_longest(site), seen, life);
    return life;
}

INLINE void tally_alloc(struct thread_buffer *buffer, uint64_t cut, uint32_t site, struct weight weight)
{
    struct tally *tally = tally_of(buffer, cut, site);
    tally->counters.allocs += weight.blocks;
    tally->counters.alloc_bytes += weight.bytes;
    peak_alloc(buffer, cut, tally, (int64_t)weight.bytes);
}

INLINE void tally_add_free(struct counters *counters, struct weight weight, uint32_t life, bool temporary)
{
    counters->frees += weight.blocks;
    counters->freed_bytes += weight.bytes;
    counters->temporary += temporary * weight.blocks;
    if (unlikely(life))
        counters->life_ticks += life * weight.blocks;
}
