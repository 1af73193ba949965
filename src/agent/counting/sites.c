#include "agent/counting/sites.h"

#include "agent/budget.h"
#include "base/repeats.h"

#define CHAIN_MAX 256  // longer only if scribbled on
#define LAST_SITES 64U // and frames: kept for the blocks whose own stack finds no room

INLINE uint32_t *chain_of(uint64_t hash)
{
    return &REGION_ARRAY(uint32_t, chains)[hash & (LAYOUT.chain_count - 1)];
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

// Another thread may be adding the same stack. The loser's record stays empty and is never shown.
static uint32_t enter(uint32_t index, const struct site *model)
{
    struct site *site = site_at(index);
    *site = *model;
    STORE(site->ready, 1);
    for (uint32_t *chain = chain_of(model->hash);;) {
        uint32_t head = LOAD(*chain), rival = search(head, model->hash);
        if (rival)
            return rival;
        site->next = head;
        if (SWAP_IF(*chain, head, index))
            return index;
    }
}

// Each depth of a recursion is a site, but they are shown as one and so need one peak. It belongs to the site
// with the hash of the folded stack, which can share the frames of `model` since the inspector folds them
// too. Gives 0 if there is nothing to fold, or no room.
static uint32_t folded_site(const struct site *model, uint64_t *frames)
{
    if (model->depth && frames[0] >= FRAME_PART)
        frames[0] = FRAME_PART | site_owner((uint32_t)frames[0]);
    uint64_t hash = hash_kind(model->kind);
    for (size_t i = 0, count = repeats_fold(frames, model->depth); i < count; i++)
        hash = hash_frame(hash, frames[i]);
    if (hash == model->hash)
        return 0;
    uint32_t index = search(LOAD(*chain_of(hash)), hash);
    if (index)
        return index;
    index = region_claim(&REGION->usage.sites, 1, 1, LAYOUT.site_count - LAST_SITES, SITE_BYTES, NEED_STACK);
    struct site folded = *model;
    folded.hash = hash;
    return index == UINT32_MAX ? 0 : enter(index, &folded);
}

static __attribute__((noinline)) uint32_t create(struct site *model, uint64_t *frames, enum need need,
                                                 uint32_t kept)
{
    struct region_usage *usage = &REGION->usage;
    uint64_t bytes = SITE_BYTES + model->depth * sizeof *frames;
    if (LOAD(usage->sites) + 1ULL + kept >= LAYOUT.site_count)
        return 0;
    uint32_t first = region_claim(&usage->frames, 0, model->depth,
                                  LAYOUT.frame_count - (model->depth ? kept : 0), bytes, need);
    uint32_t index =
        first == UINT32_MAX ? first : region_claim(&usage->sites, 1, 1, LAYOUT.site_count, 0, need);
    if (index == UINT32_MAX)
        return 0;
    for (uint32_t i = 0; i < model->depth; i++)
        REGION_ARRAY(uint64_t, frames)[first + i] = frames[i];
    model->first_frame = first;
    if (need == NEED_STACK) {
        budget_spare_stacks(LAYOUT.site_count - index, LAYOUT.site_count / 2);
        budget_spare_stacks(LAYOUT.frame_count - first, LAYOUT.frame_count / 2);
        model->base = model->kind == SITE_NAME ? 0 : folded_site(model, frames);
        if (model->base)
            STORE(site_at(model->base)->base, model->base);
    }
    return enter(index, model);
}

uint32_t sites_intern(uint64_t hash, enum site_kind kind, uint64_t *frames, uint32_t count)
{
    uint32_t index = search(LOAD(*chain_of(hash)), hash);
    if (likely(index))
        return index;
    return create(&(struct site){.hash = hash, .kind = kind, .depth = count}, frames, NEED_STACK, LAST_SITES);
}

uint32_t sites_no_room(enum site_kind kind)
{
    uint64_t hash = mix(FRAME_NO_ROOM + ((uint64_t)kind << 8));
    budget_note(SHORTAGE_STACKS);
    return search(LOAD(*chain_of(hash)), hash)
               ?: create(&(struct site){.hash = hash, .kind = kind, .depth = 1}, &(uint64_t){FRAME_NO_ROOM},
                         NEED_COUNTING, 0);
}

static uint32_t sampled_part(uint32_t base, uint64_t sample_bytes, enum need need, uint32_t kept)
{
    uint64_t hash = mix(mix(base) ^ sample_bytes);
    struct site model = {.hash = hash, .kind = SITE_SAMPLED, .base = base, .sample_bytes = sample_bytes};
    return base ? search(LOAD(*chain_of(hash)), hash) ?: create(&model, NULL, need, kept) : 0;
}

uint32_t sites_sampled(uint32_t base, uint64_t sample_bytes)
{
    return sampled_part(site_owner(base), sample_bytes, NEED_SAMPLES, LAST_SITES)
               ?: sampled_part(sites_no_room(SITE_MALLOC), sample_bytes, NEED_COUNTING, 0);
}
