// The peak: the most that the heap has held, what each site held at that moment, and each site's own highest.
//
// A thread collects its changes of live bytes in its open tallies, and publishes all of them together:
// - when its total, or one site's, has moved by more than `pending.step`;
// - before a free that ends a climb to more than 1/PEAK_TOLERANCE above the last such summit.
// A block larger than PEAK_STEP_MAX that sets no peak is published alone, which is quicker.
// A published total that is the highest yet is the new peak. No table is copied then: each site saves its
// live bytes before its first change afterwards (`struct site_peak`).
//
// So with one thread a site's own peak is exact, and the heap's is a real moment within 0.1% and
// PEAK_STEP_MAX of the highest. Each further thread can put any figure off by PEAK_STEP_MAX.
#pragma once

#include "agent/agent.h"

// For a tally of the bank that `cut` names, before the thread adds to it. Publishes and closes any other
// tally that is open at the same index.
void peak_open(struct thread_buffer *buffer, uint64_t cut, uint32_t site);

// Publishes all that `buffer` has pending, and a further change of `bytes` at `site`. `buffer` may be NULL.
void peak_publish(struct thread_buffer *buffer, uint64_t cut, uint32_t site, int64_t bytes);

// The same for a mapping, which stays out of the heap's total.
void peak_publish_mapping(struct thread_buffer *buffer, uint64_t cut, uint32_t site, int64_t bytes);

// For an allocation or a free that cannot be deferred.
void peak_publish_alloc(struct thread_buffer *buffer, uint64_t cut, struct tally *tally, int64_t bytes);
void peak_publish_free(struct thread_buffer *buffer, uint64_t cut, struct tally *tally, int64_t bytes);

INLINE void peak_defer(struct thread_buffer *buffer, struct tally *tally, int32_t bytes)
{
    tally->pending_bytes += bytes;
    buffer->pending.bytes += bytes;
}

INLINE void peak_alloc(struct thread_buffer *buffer, uint64_t cut, struct tally *tally, int64_t bytes)
{
    int64_t step = buffer->pending.step, at_site = tally->pending_bytes + bytes;
    bool is_high = at_site > tally->pending_high;
    if (unlikely(buffer->pending.bytes + bytes > step || (unlikely(is_high) && at_site > step))) {
        peak_publish_alloc(buffer, cut, tally, bytes);
        return;
    }
    if (unlikely(is_high))
        tally->pending_high = (int32_t)at_site;
    peak_defer(buffer, tally, (int32_t)bytes);
}

// Whether a free of `bytes` needs only peak_defer().
INLINE bool peak_can_defer(const struct thread_buffer *buffer, const struct tally *tally, int64_t bytes)
{
    int64_t least = bytes - buffer->pending.step;
    return likely(tally->pending_bytes >= least) && likely(buffer->pending.bytes >= least) &&
           likely(buffer->pending.bytes <= buffer->pending.summit);
}

INLINE void peak_free(struct thread_buffer *buffer, uint64_t cut, struct tally *tally, int64_t bytes)
{
    if (peak_can_defer(buffer, tally, bytes))
        peak_defer(buffer, tally, -(int32_t)bytes);
    else
        peak_publish_free(buffer, cut, tally, bytes);
}

// The step starts from nothing in each tick and grows with use. So a thread that allocates little holds
// little back, and a busy one publishes only a few dozen times more in a tick.
INLINE void peak_new_tick(struct thread_buffer *buffer)
{
    buffer->pending.step = 0;
}
