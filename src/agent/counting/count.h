// Counting one allocation or one free of a heap or pool block. The usual case is inlined into each handler,
// so that it sets up one frame; count.c has the rest.
#pragma once

#include "agent/counting/blocks.h"
#include "agent/counting/poisson.h"
#include "agent/counting/shadow.h"
#include "agent/counting/tally.h"
#include "agent/counting/throttle.h"
#include "agent/stacks/script.h"

// Whether this allocation passes between two samples, and so is not recorded.
INLINE bool count_skips(struct thread *thread, uint64_t size)
{
    uint64_t mean = REGION->control.sample_bytes, counted_bytes = size ?: 1;
    if (unlikely(mean != thread->sample_bytes || counted_bytes > (uint64_t)thread->until_sample))
        return false;
    thread->until_sample -= (int64_t)counted_bytes;
    thread->last_block = 0;
    return true;
}

INLINE uint8_t *filter_of(uint64_t key)
{
    return &REGION->filter[key_filter(key)];
}

// Whether a free of `key` needs no counting. While every block counts, so do the frees of unknown ones.
INLINE bool count_ignores(uint64_t key)
{
    return REGION->control.sample_bytes && REGION->control.filtered && !*filter_of(key);
}

// False if `key` is certainly not in the table. Slower than the filter, but not misled by a neighbour.
INLINE bool count_may_hold(uint64_t key)
{
    uint64_t *place;
    return (*filter_of(key) && path_has_tag(key, true)) || path_has_tag(key, false) ||
           (!REGION->control.filtered && shadow_find(key, &place) && LOAD(*place));
}

// For an allocation that count_skips() did not skip. True if the block is now in the table.
bool count_alloc(struct thread *thread, uint64_t key, uint64_t size, struct caller caller);

// A free in one step. `thread` is NULL for a thread that has no record.
void count_free(struct thread *thread, uint64_t key);

// A free in two steps, for a call that may fail: take the block out, then settle it or put it back.
struct held count_take(uint64_t key);
void count_settle(struct thread *thread, uint64_t key, struct held block);
void count_put_back(struct thread *thread, uint64_t key, struct held block);

// For an address that the allocator has just handed out: any block that the table has there was freed unseen.
void count_replace(struct thread *thread, uint64_t key);

// Enters a block in the tries, and counts it.
bool count_in_trie(struct thread *thread, uint64_t key, uint64_t size, uint32_t site);

// count_alloc(), when every block counts.
INLINE bool count_exact_alloc(struct thread *thread, uint64_t key, uint64_t size, struct caller caller)
{
    uint32_t site = site_of(thread, caller, SITE_MALLOC);
    uint64_t *place;
    if (unlikely(!shadow_find(key, &place) || size > SHADOW_SIZE_MAX || !site_checked(site) ||
                 !thread->thread_buffer))
        return count_in_trie(thread, key, size, site);
    __builtin_prefetch(place + 16, 1); // blocks are often cut from a larger one, one after the other
    if (unlikely(LOAD(*place) | state.replaced_bytes))
        count_replace(thread, key);
    uint32_t now = tally_now(thread);
    struct thread_buffer *buffer = thread->thread_buffer;
    uint64_t cut = tally_begin(buffer);
    STORE(*place, shadow_word((struct held){.size = size, .site = site, .born = tally_birth(cut, now)}));
    tally_alloc(buffer, cut, site, (struct weight){.blocks = 1, .bytes = size});
    tally_end(buffer);
    thread->last_block = key;
    throttle_add(thread, COST_ALLOC_NS + COST_FREE_NS); // count_free_at_once() can make no call
    return true;
}

// count_free(), if that needs no call: for a block of up to `size_max` bytes at `place` in a shadow.
// Otherwise it counts nothing.
INLINE bool count_free_at_once(struct thread *thread, uint64_t key, uint64_t *place, uint64_t size_max)
{
    if (unlikely(!os_ticks_hold(thread) || !thread->thread_buffer))
        return false;
    shadow_prefetch_around(place);
    struct held block = held_in_shadow(LOAD(*place));
    struct thread_buffer *buffer = thread->thread_buffer;
    uint64_t cut = tally_begin(buffer);
    struct tally *tally = tally_place(buffer, cut, block.site);
    bool usual = likely(block.size - 1 < size_max) && likely(tally->open_site == block.site) &&
                 likely(block.born >= CUT_FLOOR(cut)) &&
                 likely(tally_has_seen(block.site, block.born, thread->now)) &&
                 peak_can_defer(buffer, tally, (int64_t)block.size);
    if (usual) {
        STORE(*place, 0);
        tally_add_free(&tally->counters, (struct weight){.blocks = 1, .bytes = block.size},
                       tally_age(block.born, thread->now), key == thread->last_block);
        peak_defer(buffer, tally, -(int32_t)block.size);
    }
    tally_end(buffer);
    return usual;
}
