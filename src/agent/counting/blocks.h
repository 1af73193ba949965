// The tries of the table of live blocks. The table needs no lock because one address has one owner at a time:
// a block is entered after the allocator hands it out, and taken out before the allocator gets it back.
#pragma once

#include "agent/agent.h"
#include "agent/counting/tags.h"

// For a link that is empty or doomed: gives the child that it now leads to, or no valid index if there is no
// room.
uint32_t blocks_grow(uint32_t *link);

#define NO_SLOT UINT64_MAX

// A slot is numbered node * 32 + its place there.
INLINE uint16_t *slot_tag(uint64_t slot)
{
    return &REGION_ARRAY(struct node, nodes)[slot / 32].tags[slot % 32];
}

INLINE struct block *slot_entry(uint64_t slot)
{
    return &REGION_ARRAY(struct block, blocks)[slot / 32 * NODE_SLOTS + slot % 32];
}

INLINE uint64_t root_of(uint64_t key, bool sampled)
{
    return sampled ? key_sample_root(key, LAYOUT.root_count) : key_root(key, LAYOUT.root_count);
}

INLINE uint64_t slot_claim_on_path(uint64_t key, bool sampled)
{
    uint64_t path = key_path(key, sampled), index = root_of(key, sampled);
    for (unsigned depth = 0; depth < TRIE_DEPTH_MAX; depth++, path <<= 1) {
        struct node *node = &REGION_ARRAY(struct node, nodes)[index];
        for (uint32_t free = node_match(node, 0); free; free &= free - 1)
            if (likely(SWAP_IF(node->tags[__builtin_ctz(free)], 0, key_tag(key))))
                return index * 32 + __builtin_ctz(free);
        uint32_t *link = &node->children[path >> 63];
        index = LOAD(*link);
        if (unlikely(!index || index & LINK_DOOMED))
            index = blocks_grow(link);
        if (!index || index >= LAYOUT.node_count)
            break;
    }
    return NO_SLOT;
}

// A sweep that began meanwhile may have cut the path behind us. A later one sees the tag, and leaves the
// path.
INLINE uint64_t slot_claim(uint64_t key, bool sampled)
{
    for (;;) {
        uint32_t sweeps = LOAD(REGION->control.sweeps);
        uint64_t slot = slot_claim_on_path(key, sampled);
        if (likely(LOAD(REGION->control.sweeps) == sweeps))
            return slot;
        if (slot != NO_SLOT)
            STORE(*slot_tag(slot), 0);
    }
}

// A slot's owner sets its tag before its entry, and an empty entry matches nothing.
INLINE uint64_t slot_in_node(uint64_t index, uint64_t key)
{
    uint16_t tag = key_tag(key);
    for (uint32_t found = node_match(&REGION_ARRAY(struct node, nodes)[index], tag); found;
         found &= found - 1) {
        uint64_t slot = index * 32 + __builtin_ctz(found);
        // The tag is read again: the slot may have passed to a neighbour in the same bucket meanwhile.
        if (likely(LOAD(slot_entry(slot)->where) >> WHERE_KEY_SHIFT == key >> BUCKET_SHIFT &&
                   LOAD(*slot_tag(slot)) == tag))
            return slot;
    }
    return NO_SLOT;
}

INLINE uint64_t slot_find(uint64_t key, bool sampled)
{
    uint64_t path = key_path(key, sampled), index = root_of(key, sampled);
    for (unsigned depth = 0; depth < TRIE_DEPTH_MAX; depth++, path <<= 1) {
        const struct node *node = &REGION_ARRAY(struct node, nodes)[index];
        __builtin_prefetch(slot_entry(index * 32), 1); // a large table misses the TLB here too
        __builtin_prefetch(node + 2);                  // for the buckets that follow: see BUCKETS_A_PATH
        uint64_t slot = slot_in_node(index, key);
        if (slot != NO_SLOT)
            return slot;
        index = LOAD(node->children[path >> 63]) & ~LINK_DOOMED;
        if (!index || index >= LAYOUT.node_count)
            break;
    }
    return NO_SLOT;
}

// False if `key` is certainly in no trie of that kind. It reads no entry.
INLINE bool path_has_tag(uint64_t key, bool sampled)
{
    uint64_t path = key_path(key, sampled), index = root_of(key, sampled);
    const uint16_t tag = key_tag(key);
    tag_hits found = {0};
    for (unsigned depth = 0; depth < TRIE_DEPTH_MAX; depth++, path <<= 1) {
        const struct node *node = &REGION_ARRAY(struct node, nodes)[index];
        found |= node_hits(node, tag);
        index = LOAD(node->children[path >> 63]) & ~LINK_DOOMED;
        if (!index || index >= LAYOUT.node_count)
            break;
    }
    return has_hits(found);
}

INLINE bool slot_fill(uint64_t slot, struct block block)
{
    if (unlikely(slot == NO_SLOT))
        return false;
    slot_entry(slot)->size_low = block.size_low;
    slot_entry(slot)->born = block.born;
    STORE(slot_entry(slot)->where, block.where);
    return true;
}

INLINE struct block slot_empty(uint64_t slot)
{
    struct block block = *slot_entry(slot);
    STORE(slot_entry(slot)->where, 0);
    return block;
}

bool blocks_insert(uint64_t key, bool sampled, struct block block);
// Takes the block out and gives it; `where` is 0 if it was not there.
struct block blocks_remove(uint64_t key, bool sampled);

// Allocators hand out first what was freed last. So a thread keeps the slot that it emptied last, and can
// often fill it again with no search and no atomic instruction. These two are for blocks that are not
// sampled.
INLINE bool blocks_insert_for(struct thread *thread, uint64_t key, struct block block)
{
    uint64_t spare = thread->spare_slot;
    if (!spare || thread->spare_bucket != key >> BUCKET_SHIFT)
        return slot_fill(slot_claim(key, false), block);
    uint16_t tag = key_tag(key);
    thread->spare_slot = 0;
    if (*slot_tag(spare - 1) != tag) // a narrow store would stall the next wide load of the node
        STORE(*slot_tag(spare - 1), tag);
    return slot_fill(spare - 1, block);
}

// Whether the thread's spare slot is the one that `key` has left.
INLINE bool blocks_removed_last(const struct thread *thread, uint64_t key)
{
    return thread->spare_slot && thread->spare_bucket == key >> BUCKET_SHIFT &&
           *slot_tag(thread->spare_slot - 1) == key_tag(key);
}

// Neighbours are often freed together, so the search begins where the last one ended.
INLINE struct block blocks_remove_for(struct thread *thread, uint64_t key)
{
    uint64_t slot =
        thread->spare_bucket == key >> BUCKET_SHIFT ? slot_in_node(thread->last_node, key) : NO_SLOT;
    if (slot == NO_SLOT && (slot = slot_find(key, false)) == NO_SLOT)
        return (struct block){0};
    uint64_t spare = thread->spare_slot;
    thread->last_node = (uint32_t)(slot / 32);
    __builtin_prefetch(slot_entry(slot) + 16, 1);
    if (spare)
        STORE(*slot_tag(spare - 1), 0);
    thread->spare_slot = slot + 1;
    thread->spare_bucket = key >> BUCKET_SHIFT;
    return slot_empty(slot);
}
