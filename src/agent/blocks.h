// The table of live blocks. It needs no lock because one address has one owner at a time: a block is
// entered after the allocator hands it out, and taken out before the allocator gets it back.
#pragma once

#include "agent/agent.h"

#include <emmintrin.h>

#define TRIE_DEPTH_MAX 40

// The top bits pick the root and the lower ones the path.
INLINE uint64_t key_hash(uint64_t key)
{
    return (key >> SPAN_SHIFT) * GOLDEN;
}

INLINE uint16_t key_tag(uint64_t key, uint64_t hash)
{
    return (uint16_t)((key & ((1U << SPAN_SHIFT) - 1)) | (hash >> 16 & 0x7e00) | 0x8000);
}

// A bit for each slot of `node` that holds `tag`.
INLINE uint32_t node_match(const struct node *node, uint16_t tag)
{
    const __m128i *tags = (const __m128i *)node, wanted = _mm_set1_epi16((short)tag);
    uint32_t low = _mm_movemask_epi8(
        _mm_packs_epi16(_mm_cmpeq_epi16(tags[0], wanted), _mm_cmpeq_epi16(tags[1], wanted)));
    uint32_t high = _mm_movemask_epi8(
        _mm_packs_epi16(_mm_cmpeq_epi16(tags[2], wanted), _mm_cmpeq_epi16(tags[3], wanted)));
    return (low | high << 16) & ((1U << NODE_SLOTS) - 1);
}

INLINE struct block block_make(uint64_t key, uint32_t site, uint64_t size, uint32_t born)
{
    return (struct block){.where = key >> SPAN_SHIFT << 25 | (uint64_t)site << 5 | size >> 32,
                          .size_low = (uint32_t)size,
                          .born = born};
}

// Gives the child that `link` leads to once this thread or another has made it; 0 if there is no room.
uint32_t blocks_grow(uint32_t *link);

INLINE bool blocks_insert(uint64_t key, struct block block)
{
    uint64_t hash = key_hash(key), path = hash << REGION_ROOT_BITS, index = hash >> (64 - REGION_ROOT_BITS);
    for (unsigned depth = 0; depth < TRIE_DEPTH_MAX; depth++, path <<= 1) {
        struct node *node = &REGION_ARRAY(struct node, nodes)[index];
        for (uint32_t free = node_match(node, 0); free; free &= free - 1) {
            unsigned slot = __builtin_ctz(free);
            if (likely(SWAP_IF(node->tags[slot], 0, key_tag(key, hash)))) {
                struct block *entry = &REGION_ARRAY(struct block, blocks)[index * NODE_SLOTS + slot];
                entry->size_low = block.size_low;
                entry->born = block.born;
                STORE(entry->where, block.where);
                return true;
            }
        }
        uint32_t *link = &node->children[path >> 63];
        index = LOAD(*link) ?: blocks_grow(link);
        if (!index || index >= LAYOUT.node_count)
            break;
    }
    return false;
}

// Takes the block out and gives it; `where` is 0 if it was not there.
INLINE struct block blocks_remove(uint64_t key)
{
    uint64_t hash = key_hash(key), path = hash << REGION_ROOT_BITS, index = hash >> (64 - REGION_ROOT_BITS);
    for (unsigned depth = 0; depth < TRIE_DEPTH_MAX; depth++, path <<= 1) {
        struct node *node = &REGION_ARRAY(struct node, nodes)[index];
        for (uint32_t found = node_match(node, key_tag(key, hash)); found; found &= found - 1) {
            unsigned slot = __builtin_ctz(found);
            struct block *entry = &REGION_ARRAY(struct block, blocks)[index * NODE_SLOTS + slot];
            struct block block = *entry;
            if (likely(block_span(block) == key >> SPAN_SHIFT)) {
                // The slot's next owner sets the tag before the entry: leave nothing that could match.
                STORE(entry->where, 0);
                STORE(node->tags[slot], 0);
                return block;
            }
        }
        index = LOAD(node->children[path >> 63]);
        if (!index || index >= LAYOUT.node_count)
            break;
    }
    return (struct block){0};
}
