// Which pages of the target can be read. The agent never asks the kernel, since a seccomp filter may come at
// any time and kill for the question. The inspector fills this table at the attach, and the agent keeps it up
// from its hooks on the calls that change mappings. A page that is missing only cuts a stack short, so
// forgetting is always safe. There is no lock: it must work in a signal handler and across a fork.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/cpu.h"

// Addresses are divided into groups of pages, 32 MiB each.
#define GROUP_SHIFT 25
#define PAGES_A_GROUP (1U << (GROUP_SHIFT - 12))
#define GROUP_PROBES 32
// Of a larger reservation only the ends are noted, where neighbours may have been merged with it.
#define READABLE_BYTES_MAX (64ULL << 30)
#define READABLE_END_BYTES (256ULL << 20)

struct page_group_bitmap {
    uint64_t readable[PAGES_A_GROUP / 64];
    uint64_t used[PAGES_A_GROUP / 64]; // someone has been told so, and may remember it
};

// An entry of the directory is 0, or the group's number plus 1 above 32 bits of state.
enum page_group_state {
    GROUP_EMPTY,
    GROUP_FULL,
    GROUP_FULL_USED,
    GROUP_BITMAPS, // plus the index of its own
};

struct readable_table {
    uint64_t *directory;
    struct page_group_bitmap *bitmaps;
    uint32_t directory_count; // a power of two
    uint32_t bitmap_count, bitmaps_used;
};

// NULL if it has none, and cannot be given one or `create` is false.
static inline uint64_t *readable_entry(const struct readable_table *table, uint64_t group, bool create)
{
    for (uint64_t step = 0, first = group + (group >> 9) * 0x9e3779b1; step < GROUP_PROBES; step++) {
        uint64_t *entry = &table->directory[(first + step * step) & (table->directory_count - 1)];
        if (create && !__atomic_load_n(entry, __ATOMIC_SEQ_CST))
            __sync_bool_compare_and_swap(entry, 0, (group + 1) << 32);
        uint64_t owner = __atomic_load_n(entry, __ATOMIC_SEQ_CST) >> 32;
        if (owner == group + 1 || !owner)
            return owner ? entry : NULL;
    }
    return NULL;
}

static inline uint32_t page_group_state(const uint64_t *entry)
{
    return (uint32_t)__atomic_load_n(entry, __ATOMIC_SEQ_CST);
}

static inline bool page_group_change(uint64_t *entry, uint32_t from, uint32_t to)
{
    uint64_t group = __atomic_load_n(entry, __ATOMIC_SEQ_CST) >> 32 << 32;
    return __sync_bool_compare_and_swap(entry, group | from, group | to);
}

// Gives a group in `state` a bitmap that says the same. False if there is none left.
static inline bool page_group_expand(struct readable_table *table, uint64_t *entry, uint32_t state)
{
    if (__atomic_load_n(&table->bitmaps_used, __ATOMIC_RELAXED) >= table->bitmap_count)
        return false;
    uint32_t index = __sync_fetch_and_add(&table->bitmaps_used, 1);
    if (index >= table->bitmap_count)
        return false;
    for (size_t i = 0; state != GROUP_EMPTY && i < PAGES_A_GROUP / 64; i++) {
        table->bitmaps[index].readable[i] = UINT64_MAX;
        table->bitmaps[index].used[i] = state == GROUP_FULL_USED ? UINT64_MAX : 0;
    }
    page_group_change(entry, state, GROUP_BITMAPS + index);
    return true;
}

// The bits of pages [first, end) that lie in the word of `first`.
static inline uint64_t page_bits(uint64_t first, uint64_t end)
{
    return UINT64_MAX << first % 64 &
           (end - first + first % 64 < 64 ? ~(UINT64_MAX << end % 64) : UINT64_MAX);
}

// For pages [first, end) of one group. False if there is no room.
static inline bool page_group_add(struct readable_table *table, uint64_t first, uint64_t end)
{
    uint64_t *entry = readable_entry(table, first / PAGES_A_GROUP, true);
    while (entry && page_group_state(entry) == GROUP_EMPTY) {
        if (end - first == PAGES_A_GROUP)
            page_group_change(entry, GROUP_EMPTY, GROUP_FULL);
        else if (!page_group_expand(table, entry, GROUP_EMPTY))
            return false;
    }
    uint32_t state = entry ? page_group_state(entry) : GROUP_EMPTY;
    for (; state >= GROUP_BITMAPS && first < end; first = (first | 63) + 1)
        __sync_fetch_and_or(&table->bitmaps[state - GROUP_BITMAPS].readable[first % PAGES_A_GROUP / 64],
                            page_bits(first, end));
    return entry != NULL;
}

enum readable_loss {
    LOST_USED = 1 << 0, // some of the pages had been used
    LOST_MORE = 1 << 1, // for want of room, their neighbours are forgotten too
};

static inline unsigned page_group_remove(struct readable_table *table, uint64_t first, uint64_t end)
{
    uint64_t *entry = readable_entry(table, first / PAGES_A_GROUP, false);
    uint32_t state = GROUP_EMPTY;
    bool whole = end - first == PAGES_A_GROUP;
    while (entry && (state = page_group_state(entry)) != GROUP_EMPTY && state < GROUP_BITMAPS)
        if ((whole || !page_group_expand(table, entry, state)) &&
            page_group_change(entry, state, GROUP_EMPTY))
            return (state == GROUP_FULL_USED ? LOST_USED : 0) | (whole ? 0 : LOST_MORE);
    unsigned loss = 0;
    for (; state >= GROUP_BITMAPS && first < end; first = (first | 63) + 1) {
        struct page_group_bitmap *bitmap = &table->bitmaps[state - GROUP_BITMAPS];
        uint64_t word = first % PAGES_A_GROUP / 64, bits = page_bits(first, end);
        __sync_fetch_and_and(&bitmap->readable[word], ~bits);
        if (__atomic_load_n(&bitmap->used[word], __ATOMIC_SEQ_CST) & bits) {
            __sync_fetch_and_and(&bitmap->used[word], ~bits);
            loss = LOST_USED;
        }
    }
    return loss;
}

static inline uint64_t page_group_end(uint64_t first, uint64_t end)
{
    uint64_t next = (first | (PAGES_A_GROUP - 1)) + 1;
    return next < end ? next : end;
}

// Both take every page that [start, end) touches. False if there was no room for some.
static inline bool readable_add(struct readable_table *table, uint64_t start, uint64_t end)
{
    bool whole = true, vast = end - start > READABLE_BYTES_MAX;
    uint64_t last = (end + 4095) >> 12;
    for (uint64_t page = start >> 12; page < last; page = page_group_end(page, last))
        if (!vast || (page << 12) - start < READABLE_END_BYTES || end - (page << 12) < READABLE_END_BYTES)
            whole &= page_group_add(table, page, page_group_end(page, last));
    return whole;
}

// Gives an `enum readable_loss`.
static inline unsigned readable_remove(struct readable_table *table, uint64_t start, uint64_t end)
{
    unsigned loss = 0;
    for (uint64_t page = start >> 12, last = (end + 4095) >> 12; page < last;
         page = page_group_end(page, last))
        loss |= page_group_remove(table, page, page_group_end(page, last));
    return loss;
}

// With `use`, a later readable_remove() of the page says LOST_USED, or else this one says false.
static inline bool readable_test(struct readable_table *table, uint64_t address, bool use)
{
    uint64_t *entry = address >> ADDRESS_BITS ? NULL : readable_entry(table, address >> GROUP_SHIFT, false);
    while (entry && use && page_group_state(entry) == GROUP_FULL)
        page_group_change(entry, GROUP_FULL, GROUP_FULL_USED);
    uint32_t state = entry ? page_group_state(entry) : GROUP_EMPTY;
    if (state < GROUP_BITMAPS)
        return state != GROUP_EMPTY;
    struct page_group_bitmap *bitmap = &table->bitmaps[state - GROUP_BITMAPS];
    uint64_t word = (address >> 12) % PAGES_A_GROUP / 64, bit = 1ULL << (address >> 12) % 64;
    if (use && __atomic_load_n(&bitmap->readable[word], __ATOMIC_SEQ_CST) & bit)
        __sync_fetch_and_or(&bitmap->used[word], bit);
    else if (use)
        return false;
    return __atomic_load_n(&bitmap->readable[word], __ATOMIC_SEQ_CST) & bit;
}
