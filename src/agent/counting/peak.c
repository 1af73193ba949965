// No thread waits for another here. A thread may be preempted or killed between any two steps, so their order
// matters.
#include "agent/counting/peak.h"

#include "agent/counting/sites.h"

#define STEP_MIN 256
#define PEAK_TOLERANCE 1024
#define OPEN_WORDS (THREAD_BUFFER_TALLIES / 64)

INLINE struct site_peak *peak_of(uint32_t site)
{
    return &REGION_ARRAY(struct site_peak, peaks)[site_owner(site)];
}

// Whoever changes `live_bytes` has changed `at_peak` first, so the swap fails if the value read is too new.
INLINE void save_at_peak(struct site_peak *site)
{
    for (;;) {
        uint64_t saved = LOAD(site->at_peak);
        uint32_t serial = stamped_serial(LOAD(REGION->peak.highest));
        if (likely(stamped_serial(saved) == serial))
            return;
        SWAP_IF(site->at_peak, saved, stamped(LOAD(site->live_bytes), serial));
    }
}

// `high` is the most that the change came to on its way to `bytes`.
INLINE void change_site(uint32_t id, int64_t bytes, int64_t high)
{
    struct site_peak *site = peak_of(id);
    if (bytes)
        save_at_peak(site);
    int64_t highest = (bytes ? ADD(site->live_bytes, bytes) : LOAD(site->live_bytes)) + high;
    for (int64_t seen; high > 0 && unlikely((seen = LOAD(site->peak_bytes)) < highest);)
        SWAP_IF(site->peak_bytes, seen, highest);
}

// Makes the published total the peak, if it is the highest yet.
INLINE void record_peak(void)
{
    for (;;) {
        uint64_t seen = LOAD(REGION->peak.highest);
        int64_t live_bytes = LOAD(REGION->peak.live_bytes);
        if (likely(live_bytes <= stamped_bytes(seen)) || stamped_bytes(seen) == STAMPED_BYTES_MAX ||
            SWAP_IF(REGION->peak.highest, seen, stamped(live_bytes, stamped_serial(seen) + 1)))
            return;
    }
}

// False if `tally` had nothing pending.
INLINE bool publish_tally(struct tally *tally)
{
    int64_t bytes = tally->pending_bytes, high = tally->pending_high;
    if (!(bytes | high))
        return false;
    tally->pending_bytes = tally->pending_high = 0;
    BARRIER(); // the inspector adds a pending high to the site's bytes, so it must never see both
    change_site(tally->open_site, bytes, high);
    return true;
}

INLINE void close_index(struct thread_buffer *buffer, unsigned index)
{
    for (unsigned bank = 0; bank < 2; bank++) {
        publish_tally(&buffer->tallies[bank][index]);
        buffer->tallies[bank][index].open_site = 0;
    }
    buffer->pending.open[index / 64] &= ~(1ULL << index % 64);
}

// A tally that has been used since the last time stays open, as does that of `site`.
INLINE void publish_tallies(struct thread_buffer *buffer, uint64_t cut, uint32_t site)
{
    for (unsigned word = 0; word < OPEN_WORDS; word++) {
        for (uint64_t open = buffer->pending.open[word]; open; open &= open - 1) {
            unsigned index = word * 64 + __builtin_ctzll(open);
            struct tally *tally = &buffer->tallies[CUT_BANK(cut)][index];
            if (!publish_tally(tally) && (!site || tally->open_site != site))
                close_index(buffer, index);
        }
    }
    buffer->pending.bytes = 0;
}

static __attribute__((noinline)) void discard(struct thread_buffer *buffer, uint64_t cut)
{
    for (unsigned word = 0; word < OPEN_WORDS; word++) {
        for (uint64_t open = buffer->pending.open[word]; open; open &= open - 1) {
            for (unsigned bank = 0; bank < 2; bank++) {
                struct tally *tally = &buffer->tallies[bank][word * 64 + __builtin_ctzll(open)];
                tally->open_site = tally->pending_bytes = tally->pending_high = 0;
            }
        }
    }
    buffer->pending = (struct pending_changes){.floor = CUT_FLOOR(cut)};
}

// Whether no reset has begun since the thread made its pending changes.
INLINE bool is_current(const struct thread_buffer *buffer, uint64_t cut)
{
    return buffer->pending.floor == CUT_FLOOR(cut) && !(cut & CUT_RESETTING);
}

// Drops what was pending before a reset. False while a reset is under way, when nothing may be published.
INLINE bool catch_up(struct thread_buffer *buffer, uint64_t cut)
{
    if (buffer && unlikely(!is_current(buffer, cut)))
        discard(buffer, cut);
    return !(cut & CUT_RESETTING);
}

void peak_open(struct thread_buffer *buffer, uint64_t cut, uint32_t site)
{
    unsigned index = site % THREAD_BUFFER_TALLIES;
    catch_up(buffer, cut);
    if (buffer->pending.open[index / 64] >> index % 64 & 1)
        close_index(buffer, index);
    buffer->pending.open[index / 64] |= 1ULL << index % 64;
    STORE(buffer->tallies[CUT_BANK(cut)][index].open_site, site);
}

// The total falls before the sites do and rises after them, so that the sites of a peak that another thread
// records meanwhile never lack what its total has.
static __attribute__((noinline)) void publish(struct thread_buffer *buffer, uint64_t cut, uint32_t site,
                                              int64_t bytes)
{
    int64_t total = bytes + (buffer ? buffer->pending.bytes : 0);
    record_peak(); // for a thread that has raised the total and not yet got so far
    if (total < 0)
        ADD(REGION->peak.live_bytes, total);
    if (buffer)
        publish_tallies(buffer, cut, site);
    if (bytes)
        change_site(site, bytes, bytes);
    if (total > 0) {
        ADD(REGION->peak.live_bytes, total);
        record_peak();
    }
}

INLINE void aim_at_summit(struct thread_buffer *buffer)
{
    buffer->pending.summit = LOAD(REGION->peak.summit_bytes) - LOAD(REGION->peak.live_bytes);
}

void peak_publish(struct thread_buffer *buffer, uint64_t cut, uint32_t site, int64_t bytes)
{
    if (!catch_up(buffer, cut))
        return;
    publish(buffer, cut, site, bytes);
    if (!buffer)
        return;
    uint64_t step = buffer->pending.step * 5ULL / 4 + STEP_MIN;
    buffer->pending.step = step < PEAK_STEP_MAX ? (uint32_t)step : PEAK_STEP_MAX;
    aim_at_summit(buffer);
}

// For a thread that is about to free: if the heap is above `summit_bytes`, this moment is recorded exactly.
static __attribute__((noinline)) void publish_summit(struct thread_buffer *buffer, uint64_t cut)
{
    if (!catch_up(buffer, cut))
        return;
    publish(buffer, cut, 0, 0);
    int64_t peak_bytes = stamped_bytes(LOAD(REGION->peak.highest));
    if (LOAD(REGION->peak.live_bytes) > LOAD(REGION->peak.summit_bytes))
        STORE(REGION->peak.summit_bytes, peak_bytes + peak_bytes / PEAK_TOLERANCE);
    aim_at_summit(buffer);
}

// Whether a block can be published without the thread's other tallies, of which none may share its site's
// peak. `rise` is what it adds to the total.
INLINE bool can_publish_alone(const struct thread_buffer *buffer, uint64_t cut, const struct tally *tally,
                              int64_t bytes, int64_t rise)
{
    return bytes > PEAK_STEP_MAX && !(tally->pending_bytes | tally->pending_high) &&
           is_current(buffer, cut) && !site_at(tally->site)->base &&
           LOAD(REGION->peak.live_bytes) + rise <= stamped_bytes(LOAD(REGION->peak.highest));
}

void peak_publish_alloc(struct thread_buffer *buffer, uint64_t cut, struct tally *tally, int64_t bytes)
{
    if (!can_publish_alone(buffer, cut, tally, bytes, bytes)) {
        peak_publish(buffer, cut, tally->site, bytes);
        return;
    }
    change_site(tally->site, bytes, bytes);
    buffer->pending.summit = LOAD(REGION->peak.summit_bytes) - (ADD(REGION->peak.live_bytes, bytes) + bytes);
}

void peak_publish_free(struct thread_buffer *buffer, uint64_t cut, struct tally *tally, int64_t bytes)
{
    if (unlikely(buffer->pending.bytes > buffer->pending.summit))
        publish_summit(buffer, cut);
    if (!can_publish_alone(buffer, cut, tally, bytes, 0)) {
        peak_publish(buffer, cut, tally->site, -bytes);
        return;
    }
    buffer->pending.summit = LOAD(REGION->peak.summit_bytes) - (ADD(REGION->peak.live_bytes, -bytes) - bytes);
    change_site(tally->site, -bytes, 0);
}

void peak_publish_mapping(struct thread_buffer *buffer, uint64_t cut, uint32_t site, int64_t bytes)
{
    if (!catch_up(buffer, cut))
        return;
    if (buffer && buffer->pending.bytes > buffer->pending.summit)
        publish_summit(buffer, cut);
    change_site(site, bytes, bytes);
}
