// What script readers have in common.
#pragma once

#include "agent/hints.h"
#include "agent/stacks/reader.h"

typedef uint64_t unaligned_word __attribute__((aligned(1))); // text is read in words too

#define FIELD(type, base, offset) (*(const type *)((base) + (offset)))
#define WORD(base, offset) FIELD(unaligned_word, base, offset)

// For a `base` that may dangle: 0 if there is nothing to read.
static inline uint64_t word_at(const struct script_walk *walk, uint64_t base, uint64_t offset)
{
    if (base < 4096 || base % 8)
        return 0;
    return page_is_known(walk->known_pages, base + offset) || walk->readable(base + offset)
               ? WORD(base, offset)
               : 0;
}

// One multiplication takes in two words. A word that equals its constant wipes out the other.
static inline uint64_t script_mix(uint64_t first, uint64_t second)
{
    unsigned __int128 product =
        (unsigned __int128)(first ^ 0x9e3779b97f4a7c15ULL) * (second ^ 0xd6e8feb86659fd93ULL);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

// The 16 bytes at `text`, as piece number `index` of a key. Pieces are added up, so that no multiplication
// waits for another.
static inline uint64_t script_piece(uint64_t text, uint64_t index)
{
    uint64_t salt = index * 0x2545f4914f6cdd1dULL;
    return script_mix(WORD(text, 0) + salt, WORD(text, 8) ^ salt);
}

// A freed script leaves its addresses to the next, so a key must cover text, not only where it lies.
static inline uint64_t script_digest(uint64_t text, uint64_t size)
{
    if (size < 8) {
        uint64_t bytes = 0;
        for (uint64_t at = 0; at < size; at++)
            bytes = bytes << 8 | FIELD(uint8_t, text, at);
        return script_mix(size, bytes);
    }
    uint64_t key = size * 0x9e3779b97f4a7c15ULL;
    for (uint64_t at = 0; at + 16 < size; at += 16)
        key += script_piece(text + at, at + 1);
    return key + script_mix(WORD(text, size < 16 ? 0 : size - 16), WORD(text, size - 8));
}

// Adds the next text. Of one that is longer than `limit`, the end says more.
static inline void script_append(struct script_name *name, uint64_t text, uint64_t size, uint64_t limit)
{
    for (uint64_t at = size > limit ? size - limit : 0; at < size; at++)
        name->text[name->size++] = FIELD(char, text, at) ?: '?';
    name->size++;
}

// Code points of `width` bytes each.
struct script_text {
    uint64_t characters, length, width;
};

static inline uint32_t script_character(struct script_text text, uint64_t index)
{
    return text.width == 1   ? FIELD(uint8_t, text.characters, index)
           : text.width == 2 ? FIELD(uint16_t, text.characters, 2 * index)
                             : FIELD(uint32_t, text.characters, 4 * index);
}

// script_append() for a text that is not yet UTF-8: as many of its last characters as fit in `limit` bytes.
static inline void script_append_characters(struct script_name *name, struct script_text text, uint32_t limit)
{
    char scratch[4];
    uint64_t first = text.length;
    for (uint32_t size = 0;
         first && (size += script_encode(script_character(text, first - 1), scratch)) <= limit;)
        first--;
    for (uint64_t i = first; i < text.length; i++)
        name->size += script_encode(script_character(text, i), name->text + name->size);
    name->size++;
}
