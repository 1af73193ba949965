#include "agent/counting/free_range.h"

#include "agent/counting/blocks.h"
#include "agent/counting/count.h"

// For a range within one bucket. All the blocks of a bucket lie on one path.
static void free_in_trie(struct thread *thread, uint64_t start, uint64_t end, bool sampled)
{
    uint64_t path = key_path(start, sampled), index = root_of(start, sampled);
    for (unsigned depth = 0; depth < TRIE_DEPTH_MAX; depth++, path <<= 1) {
        const struct node *node = &REGION_ARRAY(struct node, nodes)[index];
        for (uint32_t used = node_match(node, 0) ^ ((1U << NODE_SLOTS) - 1); used; used &= used - 1) {
            uint64_t slot = index * 32 + __builtin_ctz(used);
            uint64_t key = block_key(*slot_entry(slot), LOAD(*slot_tag(slot)));
            if (key >= start && key < end)
                count_free(thread, key);
        }
        index = LOAD(node->children[path >> 63]) & ~LINK_DOOMED;
        if (!index || index >= LAYOUT.node_count)
            break;
    }
}

static void free_in_shadow(struct thread *thread, uint64_t start, uint64_t end)
{
    uint64_t key = (start + SHADOW_GRAIN - 1) / SHADOW_GRAIN * SHADOW_GRAIN, *place;
    for (bool has_shadow = shadow_find(key, &place); has_shadow && key < end; key += SHADOW_GRAIN, place++)
        if (LOAD(*place))
            count_free(thread, key);
}

void count_free_range(struct thread *thread, uint64_t start, uint64_t end)
{
    for (uint64_t next; start < end && end <= ADDRESS_LIMIT; start = next) {
        next = (start | ((1U << BUCKET_SHIFT) - 1)) + 1;
        next = next < end ? next : end;
        free_in_trie(thread, start, next, false);
        free_in_shadow(thread, start, next);
        if (state.has_sampled)
            free_in_trie(thread, start, next, true);
    }
}
