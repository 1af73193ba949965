// Counting one allocation or one free of a heap or pool block.
#pragma once

#include "agent/agent.h"

// Whether this allocation passes between two samples, and so is not recorded.
INLINE bool count_skips(struct thread *thread, uint64_t size)
{
    uint64_t mean = REGION->control.sample_bytes, span = size ?: 1;
    if (!mean || mean != thread->sample_bytes || span > (uint64_t)thread->until_sample)
        return false;
    thread->until_sample -= (int64_t)span;
    thread->last_block = 0;
    return true;
}

INLINE uint8_t *filter_of(uint64_t key)
{
    // Neighbours in the heap are neighbours here, so that the lines that a thread needs stay in its cache.
    return &REGION->filter[(key >> 11 ^ key >> (11 + REGION_FILTER_BITS)) % (1U << REGION_FILTER_BITS)];
}

// Whether `key` is certainly not a block that counts.
INLINE bool count_ignores(uint64_t key)
{
    return REGION->control.filtered && !*filter_of(key);
}

// For an allocation that count_skips() did not skip. True if the block is now in the table.
bool count_alloc(struct thread *thread, uint64_t key, uint64_t size, struct caller caller);

// A free in one step. `thread` is NULL for a thread that has no record.
void count_free(struct thread *thread, uint64_t key);

// A free in two steps, for a call that may fail: take the block out, then settle it or put it back.
struct held count_take(uint64_t key);
void count_settle(struct thread *thread, uint64_t key, struct held block);
void count_put_back(struct thread *thread, uint64_t key, struct held block);
