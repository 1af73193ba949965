#include "pages/frame_set.h"

#define BLOCK_WORDS 64UL
#define BLOCK_FRAMES (BLOCK_WORDS * 64)

bool frame_set_add(struct frame_set *set, uint64_t frame)
{
    uint64_t *block = map_get(&set->blocks, frame / BLOCK_FRAMES);
    if (!block)
        map_put(&set->blocks, frame / BLOCK_FRAMES, block = xcalloc(BLOCK_WORDS, sizeof *block));
    uint64_t *word = &block[frame / 64 % BLOCK_WORDS], bit = 1ULL << frame % 64;
    bool added = !(*word & bit);
    *word |= bit;
    set->count += added;
    return added;
}

void frame_set_add_inventory(struct frame_set *set, const struct inventory *inventory)
{
    vec_each (entry, &inventory->entries)
        if (entry_is_mapped(*entry))
            frame_set_add(set, pagemap_frame(*entry));
}

bool frame_set_has(const struct frame_set *set, uint64_t frame)
{
    const uint64_t *block = map_get(&set->blocks, frame / BLOCK_FRAMES);
    return block && block[frame / 64 % BLOCK_WORDS] >> frame % 64 & 1;
}

uint64_t frame_set_common(const struct frame_set *a, const struct frame_set *b)
{
    uint64_t count = 0;
    map_each (entry, &a->blocks) {
        const uint64_t *mine = entry->value, *theirs = map_get(&b->blocks, entry->key);
        for (size_t i = 0; theirs && i < BLOCK_WORDS; i++)
            if (mine[i] & theirs[i])
                count += (uint64_t)__builtin_popcountll(mine[i] & theirs[i]);
    }
    return count;
}

void frame_set_deinit(struct frame_set *set)
{
    map_each (entry, &set->blocks)
        free(entry->value);
    map_deinit(&set->blocks);
    set->count = 0;
}
