#include "agent/script.h"

#include "agent/os.h"
#include "agent/sites.h"

#define SCRIPT (config.settings.script)
#define ID_MASK (REGION_SITES_MAX - 1ULL)

static __attribute__((noinline)) uint32_t intern_name(const struct script_walk *walk)
{
    union {
        struct script_name name;
        uint64_t words[sizeof(struct script_name) / 8];
    } record;
    memset(&record, 0, sizeof record);
    ((typeof(script_describe) *)SCRIPT.describe)(walk, &record.name);
    uint32_t count = (offsetof(struct script_name, text) + record.name.size + 7) / 8;
    uint64_t hash = SITE_NAME + 1;
    for (uint32_t i = 0; i < count; i++)
        hash = mix(hash ^ record.words[i]);
    return sites_intern(hash, SITE_NAME, record.words, count);
}

// The SITE_NAME of the frame that the walk stands at; 0 if there is no room. Each key has two places, so
// that two hot lines do not evict each other for ever.
INLINE uint32_t name_of(const struct script_walk *walk)
{
    uint64_t key = mix(walk->key + walk->named), *places = &REGION->names[key % REGION_NAMES & ~1ULL];
    uint64_t newer = LOAD(places[0]), older = LOAD(places[1]),
             known = (newer ^ key) <= ID_MASK ? newer : older;
    if (likely((known ^ key) <= ID_MASK))
        return known & ID_MASK;
    uint32_t id = intern_name(walk);
    if (id) {
        STORE(places[1], newer);
        STORE(places[0], (key & ~ID_MASK) | id);
    }
    return id;
}

INLINE void log_collections(struct thread *thread, uint32_t count)
{
    uint32_t logged = LOAD(REGION->usage.epochs);
    if (likely(logged && REGION->epochs[(logged - 1) % REGION_EPOCHS].collections == count))
        return;
    REGION->epochs[logged % REGION_EPOCHS] =
        (struct epoch){.began = os_ticks_for(thread), .collections = count};
    STORE(REGION->usage.epochs, logged + 1);
}

// A reader may use thread-local storage, which the loader allocates and moves.
INLINE bool is_loader(struct caller caller)
{
    return *(const uint64_t *)(caller.sp - 8) - SCRIPT.loader_start < SCRIPT.loader_bytes;
}

uint32_t script_site(struct thread *thread, struct caller caller, enum site_kind kind)
{
    typeof(script_next) *next = (typeof(script_next) *)SCRIPT.next;
    uint32_t depth = LOAD(REGION->control.depth), count = 0;
    struct script_walk walk;
    walk.facts = config.script_facts;
    walk.readable = os_page_readable;
    walk.named = depth != 0;
    walk.collections = UINT64_MAX;
    walk.own[0] = 0;
    if (is_loader(caller) || !next(&walk))
        return unwind_site(thread, caller, kind);
    if (walk.collections != UINT64_MAX)
        log_collections(thread, (uint32_t)walk.collections);
    uint64_t *frames = thread->lane->frames, hash = mix(FRAME_PART + kind);
    for (uint32_t part = depth ? unwind_site(thread, caller, kind) : name_of(&walk);; part = name_of(&walk)) {
        if (unlikely(!part))
            return 0;
        frames[count++] = FRAME_PART | part;
        hash = mix(hash ^ part);
        // The walk has stood at its first frame since before the native stack was taken.
        if (count > depth || count > REGION_DEPTH_MAX || (count > 1 && !next(&walk)))
            return sites_intern(hash, kind, frames, count);
    }
}
