// Comparing all the tags of a node at once.
//
// node_match() gives a bit for each slot that holds `tag`. node_hits() is quicker, but only says whether
// there may be one: a link can pass for a tag. Its results can be or-ed before has_hits() looks at them.
#pragma once

#include "agent/agent.h"

#ifdef __SSE2__
#include <emmintrin.h>

typedef __m128i tag_hits;

INLINE uint32_t node_match(const struct node *node, uint16_t tag)
{
    const __m128i *tags = (const __m128i *)node, wanted = _mm_set1_epi16((short)tag);
    uint32_t low = _mm_movemask_epi8(
        _mm_packs_epi16(_mm_cmpeq_epi16(tags[0], wanted), _mm_cmpeq_epi16(tags[1], wanted)));
    uint32_t high = _mm_movemask_epi8(
        _mm_packs_epi16(_mm_cmpeq_epi16(tags[2], wanted), _mm_cmpeq_epi16(tags[3], wanted)));
    return (low | high << 16) & ((1U << NODE_SLOTS) - 1);
}

INLINE tag_hits node_hits(const struct node *node, uint16_t tag)
{
    const __m128i *tags = (const __m128i *)node, wanted = _mm_set1_epi16((short)tag);
    return _mm_cmpeq_epi16(tags[0], wanted) | _mm_cmpeq_epi16(tags[1], wanted) |
           _mm_cmpeq_epi16(tags[2], wanted) | _mm_cmpeq_epi16(tags[3], wanted);
}

INLINE bool has_hits(tag_hits hits)
{
    return _mm_movemask_epi8(hits);
}
#else
typedef uint32_t tag_hits;

// Four tags to a word. The top bit of each that differs in no bit is gathered by one multiplication.
INLINE uint32_t node_match(const struct node *node, uint16_t tag)
{
    const uint64_t ones = 0x0001000100010001, low_bits = 0x7fff * ones;
    uint32_t found = 0;
    for (unsigned word = 0; word < NODE_SLOTS / 4; word++) {
        uint64_t difference = ((const volatile uint64_t *)node)[word] ^ tag * ones;
        uint64_t same = ~(((difference & low_bits) + low_bits) | difference) >> 15 & ones;
        found |= (uint32_t)(same * 0x0001000200040008 >> 48) << 4 * word;
    }
    return found;
}

INLINE tag_hits node_hits(const struct node *node, uint16_t tag)
{
    return node_match(node, tag);
}

INLINE bool has_hits(tag_hits hits)
{
    return hits;
}
#endif
