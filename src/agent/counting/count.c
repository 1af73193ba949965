#include "agent/counting/count.h"

#include "agent/budget.h"
#include "agent/counting/blocks.h"

// Less than this is a stray block, such as one that a signal handler freed inside a hook.
#define REPLACED_BYTES_TOLERATED 65536

// A full counter stays full: it no longer knows how many blocks it stands for.
static void filter_add(uint64_t key, int step)
{
    uint8_t *counter = filter_of(key);
    for (uint8_t seen; (seen = LOAD(*counter)) != UINT8_MAX && seen + step >= 0;)
        if (SWAP_IF(*counter, seen, seen + step))
            return;
}

static void draw_gap(struct thread *thread, uint64_t mean)
{
    thread->random += GOLDEN;
    thread->sample_bytes = mean;
    thread->until_sample = (int64_t)poisson_gap(mean, mix(thread->random ^ mix(thread->random)) * GOLDEN);
}

INLINE bool is_sampled(uint32_t site)
{
    return unlikely(state.has_sampled) && site_at(site)->kind == SITE_SAMPLED;
}

static __attribute__((noinline)) bool enter_filtered(uint64_t key, bool sampled, struct block entry)
{
    if (!blocks_insert(key, sampled, entry))
        return false;
    filter_add(key, 1);
    return true;
}

INLINE bool enter_in_trie(struct thread *thread, uint64_t key, struct held block)
{
    struct block entry = block_make(key, block.site, block.size, block.born);
    bool sampled = is_sampled(block.site);
    return block.size <= BLOCK_SIZE_MAX && key < 2 * KEY_POOL &&
           (sampled || unlikely(REGION->control.filtered) ? enter_filtered(key, sampled, entry)
                                                          : blocks_insert_for(thread, key, entry));
}

// From the tries of the sampled blocks, or from those of the others.
static __attribute__((noinline)) struct block take_filtered(uint64_t key, bool sampled)
{
    struct block block = *filter_of(key) ? blocks_remove(key, sampled) : (struct block){0};
    if (block.where)
        filter_add(key, -1);
    return block;
}

INLINE struct held take(struct thread *thread, uint64_t key)
{
    if (unlikely(state.has_sampled)) {
        struct block sample = take_filtered(key, true);
        if (sample.where)
            return held_in_trie(sample);
    }
    if (unlikely(REGION->control.filtered))
        return held_in_trie(take_filtered(key, false));
    uint64_t *place, word = shadow_find(key, &place) ? LOAD(*place) : 0;
    if (word) {
        STORE(*place, 0);
        shadow_prefetch_around(place);
        return held_in_shadow(word);
    }
    struct block block = likely(thread) ? blocks_remove_for(thread, key) : blocks_remove(key, false);
    if (block.where && !REGION->control.sample_bytes && block_size(block) <= SHADOW_SIZE_MAX)
        shadow_missed(key);
    return held_in_trie(block);
}

static __attribute__((noinline)) bool record_unbuffered(struct thread *thread, uint64_t key, uint64_t size,
                                                        uint32_t site, struct weight weight)
{
    uint32_t now = os_ticks_for(thread);
    uint64_t cut = tally_open(NULL);
    bool stored =
        enter_in_trie(thread, key, (struct held){.size = size, .site = site, .born = tally_birth(cut, now)});
    if (stored) {
        tally_add(NULL, cut, site, &(struct counters){.allocs = weight.blocks, .alloc_bytes = weight.bytes});
        peak_publish(NULL, cut, site, (int64_t)weight.bytes);
    }
    tally_close(NULL, cut);
    return stored;
}

INLINE bool record_buffered(struct thread *thread, uint64_t key, uint64_t size, uint32_t site,
                            struct weight weight)
{
    uint32_t now = tally_now(thread);
    uint64_t cut = tally_begin(thread->thread_buffer);
    bool stored =
        enter_in_trie(thread, key, (struct held){.size = size, .site = site, .born = tally_birth(cut, now)});
    if (likely(stored))
        tally_alloc(thread->thread_buffer, cut, site, weight);
    tally_end(thread->thread_buffer);
    return stored;
}

INLINE bool record(struct thread *thread, uint64_t key, uint64_t size, uint32_t site, struct weight weight)
{
    bool stored = likely(site_checked(site)) &&
                  (likely(thread->thread_buffer) ? record_buffered(thread, key, size, site, weight)
                                                 : record_unbuffered(thread, key, size, site, weight));
    if (unlikely(!stored))
        region_drop();
    thread->last_block = key;
    throttle_add(thread, COST_ALLOC_NS);
    return stored;
}

INLINE bool may_be_entered(const struct thread *thread, uint64_t key)
{
    uint64_t *place;
    return state.replaced_bytes || (shadow_find(key, &place) && LOAD(*place)) ||
           (!blocks_removed_last(thread, key) && path_has_tag(key, false));
}

bool count_in_trie(struct thread *thread, uint64_t key, uint64_t size, uint32_t site)
{
    if (unlikely(may_be_entered(thread, key)))
        count_replace(thread, key);
    return site != SITE_OURS && record(thread, key, size, likely(site) ? site : sites_no_room(SITE_MALLOC),
                                       (struct weight){.blocks = 1, .bytes = size});
}

static __attribute__((noinline)) bool sample(struct thread *thread, uint64_t key, uint64_t size,
                                             struct caller caller, uint64_t mean)
{
    if (thread->sample_bytes != mean)
        draw_gap(thread, mean);
    if (count_skips(thread, size)) // the interval has changed
        return false;
    draw_gap(thread, mean);
    if (!state.has_sampled)
        STORE(state.has_sampled, 1);
    count_replace(thread, key);
    uint32_t before_ns = thread->cost_ns, site = site_of(thread, caller, SITE_MALLOC);
    struct weight weight = poisson_weight(size, mean);
    throttle_add_sample(thread, weight.blocks, thread->cost_ns - before_ns);
    return site != SITE_OURS && record(thread, key, size, sites_sampled(site, mean), weight);
}

bool count_alloc(struct thread *thread, uint64_t key, uint64_t size, struct caller caller)
{
    uint64_t mean = REGION->control.sample_bytes;
    return unlikely(mean) ? sample(thread, key, size, caller, mean)
                          : count_exact_alloc(thread, key, size, caller);
}

static __attribute__((noinline)) struct weight weight_of_sample(struct held block)
{
    return poisson_weight(block.size, site_at(block.site)->sample_bytes);
}

// The size of such a block is not known. The count tells a cache that turns over from a leak.
INLINE void count_older_free(struct thread *thread)
{
    if (likely(thread && thread->thread_buffer))
        thread->thread_buffer->older_frees++;
    else
        ADD(REGION->usage.older_frees, 1);
}

// Nothing marks a thread that has no record as busy, so it must not leave our code, not even to read the
// clock.
static __attribute__((noinline)) void settle_unbuffered(struct thread *thread, uint64_t key,
                                                        struct held block, struct weight weight)
{
    uint32_t now = thread ? os_ticks_for(thread) : block.born;
    uint64_t cut = tally_open(NULL);
    struct counters counters = {0};
    if (block.born >= CUT_FLOOR(cut)) {
        tally_add_free(&counters, weight, tally_life(block.site, block.born, now),
                       thread && key == thread->last_block);
        tally_add(NULL, cut, block.site, &counters);
        peak_publish(NULL, cut, block.site, -(int64_t)weight.bytes);
    } else {
        count_older_free(thread);
    }
    tally_close(NULL, cut);
}

INLINE void settle(struct thread *thread, uint64_t key, struct held block)
{
    uint32_t site = block.site;
    struct weight weight = {.blocks = 1, .bytes = block.size};
    if (is_sampled(site))
        weight = weight_of_sample(block);
    if (unlikely(!thread || !thread->thread_buffer)) {
        settle_unbuffered(thread, key, block, weight);
        return;
    }
    uint32_t now = tally_now(thread);
    struct thread_buffer *buffer = thread->thread_buffer;
    uint64_t cut = tally_begin(buffer);
    if (likely(block.born >= CUT_FLOOR(cut))) {
        struct tally *tally = tally_of(buffer, cut, site);
        tally_add_free(&tally->counters, weight, tally_life(site, block.born, now),
                       key == thread->last_block);
        peak_free(buffer, cut, tally, (int64_t)weight.bytes);
    } else {
        count_older_free(thread);
    }
    tally_end(buffer);
}

void count_free(struct thread *thread, uint64_t key)
{
    struct held block = take(thread, key);
    if (block.site)
        settle(thread, key, block);
    else if (key)
        count_older_free(thread);
    // No interval makes the frees of earlier blocks cheaper, once there is one.
    if (likely(thread) && !REGION->control.sample_bytes)
        throttle_add(thread, COST_FREE_NS);
}

struct held count_take(uint64_t key)
{
    return !key || count_ignores(key) ? (struct held){0} : take(NULL, key);
}

void count_settle(struct thread *thread, uint64_t key, struct held block)
{
    if (block.site)
        settle(thread, key, block);
    else if (key)
        count_older_free(thread);
}

void count_put_back(struct thread *thread, uint64_t key, struct held block)
{
    if (block.site && !enter_in_trie(thread, key, block)) {
        settle(thread, key, block);
        region_drop();
    }
}

// A block that was found proves that there are others, whose addresses have not come round yet.
void count_replace(struct thread *thread, uint64_t key)
{
    for (struct held old; (old = count_take(key)).site;) {
        thread->last_block = 0; // the old block was no temporary
        count_settle(thread, key, old);
        if (ADD(state.replaced_bytes, old.size + 1) + old.size > REPLACED_BYTES_TOLERATED)
            budget_note(SHORTAGE_UNSEEN_FREES);
    }
}
