// What script readers have in common.
#pragma once

#include "agent/reader.h"

#define FIELD(type, base, offset) (*(const type *)((base) + (offset)))
#define WORD(base, offset) FIELD(uint64_t, base, offset)

// For a `base` that may dangle: 0 if there is nothing to read.
static inline uint64_t word_at(const struct script_walk *walk, uint64_t base, uint64_t offset)
{
    return base >= 4096 && base % 8 == 0 && walk->readable(base + offset) ? WORD(base, offset) : 0;
}

static inline uint64_t script_mix(uint64_t key, uint64_t word)
{
    key = (key ^ word) * 0x9e3779b97f4a7c15ULL;
    return key ^ key >> 32;
}

// A freed script leaves its addresses to the next, so a key must cover text, not only where it lies.
static inline uint64_t script_digest(uint64_t key, uint64_t text, uint64_t size)
{
    uint64_t last = 0;
    for (uint64_t at = 0; at + 8 < size; at += 8)
        key = script_mix(key, WORD(text, at));
    if (size >= 8)
        last = WORD(text, size - 8);
    else
        for (uint64_t at = 0; at < size; at++)
            last = last << 8 | FIELD(uint8_t, text, at);
    return script_mix(key + size, last);
}

// Adds the next text. Of one that is longer than `limit`, the end says more.
static inline void script_append(struct script_name *name, uint64_t text, uint64_t size, uint64_t limit)
{
    for (uint64_t at = size > limit ? size - limit : 0; at < size; at++)
        name->text[name->size++] = FIELD(char, text, at) ?: '?';
    name->size++;
}
