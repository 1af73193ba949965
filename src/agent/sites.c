#include "agent/sites.h"

#define CHAIN_MAX 256 // longer only if scribbled on

INLINE uint32_t *chain_of(uint64_t hash)
{
    return &REGION->site_chains[hash % REGION_SITE_CHAINS];
}

INLINE uint32_t search(uint32_t index, uint64_t hash)
{
    for (unsigned steps = 0; site_checked(index) && steps < CHAIN_MAX; steps++) {
        if (likely(site_at(index)->hash == hash))
            return index;
        index = site_at(index)->next;
    }
    return 0;
}

static __attribute__((noinline)) uint32_t create(const struct site *model, const uint64_t *frames)
{
    struct region_usage *usage = &REGION->usage;
    uint32_t first = region_claim(&usage->frames, 0, model->depth, LAYOUT.frame_count, model->depth * 8UL);
    uint32_t index =
        first == UINT32_MAX ? first : region_claim(&usage->sites, 1, 1, LAYOUT.site_count, sizeof *model + 4);
    if (index == UINT32_MAX)
        return 0;
    for (uint32_t i = 0; i < model->depth; i++)
        REGION_ARRAY(uint64_t, frames)[first + i] = frames[i];
    struct site *site = site_at(index);
    *site = *model;
    site->first_frame = first;
    STORE(site->ready, 1);
    // Another thread may be adding the same stack. The loser's record stays empty and is never shown.
    for (uint32_t *chain = chain_of(model->hash);;) {
        uint32_t head = LOAD(*chain), rival = search(head, model->hash);
        if (rival)
            return rival;
        site->next = head;
        if (SWAP_IF(*chain, head, index))
            return index;
    }
}

uint32_t sites_intern(uint64_t hash, enum site_kind kind, const uint64_t *frames, uint32_t count)
{
    uint32_t index = search(LOAD(*chain_of(hash)), hash);
    return likely(index) ? index : create(&(struct site){.hash = hash, .kind = kind, .depth = count}, frames);
}

uint32_t sites_sampled(uint32_t base, uint64_t sample_bytes)
{
    uint64_t hash = mix(mix(base) ^ sample_bytes);
    uint32_t index = search(LOAD(*chain_of(hash)), hash);
    struct site model = {.hash = hash, .kind = SITE_SAMPLED, .base = base, .sample_bytes = sample_bytes};
    return index ? index : create(&model, NULL);
}
