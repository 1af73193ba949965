#include "agent/stacks/script.h"

#include "agent/counting/sites.h"
#include "agent/counting/throttle.h"
#include "agent/os.h"
#include "agent/stacks/known_pages.h"
#include "agent/stacks/modules.h"
#include "agent/thread.h"

#define NEXT ((typeof(script_next) *)SCRIPT.next)

static __attribute__((noinline)) uint32_t intern_name(const struct script_walk *walk)
{
    union {
        struct script_name name;
        uint64_t words[sizeof(struct script_name) / 8];
    } record;
    memset(&record, 0, sizeof record);
    ((typeof(script_describe) *)SCRIPT.describe)(walk, &record.name);
    uint32_t count = (offsetof(struct script_name, text) + record.name.size + 7) / 8;
    uint64_t hash = hash_kind(SITE_NAME);
    for (uint32_t i = 0; i < count; i++)
        hash = hash_frame(hash, record.words[i]);
    return sites_intern(hash, SITE_NAME, record.words, count);
}

static uint32_t remember(uint64_t key, uint32_t id)
{
    return site_cache_add(SITE_CACHE_PLACES(REGION->names, key), key, id);
}

// The site of the innermost line alone.
static __attribute__((noinline)) uint32_t line_site(const struct script_walk *walk, enum site_kind kind)
{
    uint32_t name = intern_name(walk);
    uint64_t frame = FRAME_PART | name;
    return name ? sites_intern(hash_frame(hash_kind(kind), frame), kind, &frame, 1) : 0;
}

// `frames` has a native site, and then the keys of script frames. Only a key that is new needs its frame, for
// which the walk starts again.
static __attribute__((noinline)) uint32_t intern_stack(struct script_walk *walk, enum site_kind kind,
                                                       uint64_t *frames, uint32_t count)
{
    uint32_t native = (uint32_t)frames[0], walked = 0;
    uint64_t hash = hash_frame(hash_kind(kind), frames[0] |= FRAME_PART);
    walk->own[0] = 0;
    for (uint32_t i = 1; i < count; i++) {
        uint32_t name = script_recall(mix(frames[i]));
        for (; !name && walked < i; walked++)
            if (!NEXT(walk)) // the interpreter has begun to end
                return native;
        if (!name && !(name = remember(mix(walk->key), intern_name(walk))))
            return 0;
        hash = hash_frame(hash, frames[i] = FRAME_PART | name);
    }
    return sites_intern(hash, kind, frames, count);
}

// The site of the native stack and up to `depth` script frames, at the first of which the walk stands.
static __attribute__((noinline)) uint32_t stack_site(struct script_walk *walk, struct thread *thread,
                                                     struct caller caller, enum site_kind kind,
                                                     uint32_t depth, uint64_t *frames)
{
    uint32_t native = unwind_site(thread, caller, kind), count = 1;
    if (unlikely(!native || native == SITE_OURS))
        return native;
    uint64_t key = mix(frames[0] = native);
    do
        key = mix(key ^ (frames[count++] = walk->key));
    while (count <= depth && count <= REGION_DEPTH_MAX && NEXT(walk));
    thread->cost_ns += count * COST_SCRIPT_FRAME_NS;
    if (unlikely(!thread->thread_buffer))
        return intern_stack(walk, kind, frames, count);
    uint64_t *places = SITE_CACHE_PLACES(thread->thread_buffer->recent_script_stacks, key);
    uint32_t site = site_cache_find(places, key);
    if (likely(site))
        return site;
    site = intern_stack(walk, kind, frames, count);
    return site == native ? site : site_cache_add(places, key, site);
}

static __attribute__((noinline)) uint32_t stack_site_unbuffered(struct script_walk *walk,
                                                                struct thread *thread, struct caller caller,
                                                                enum site_kind kind, uint32_t depth)
{
    uint64_t frames[REGION_DEPTH_MAX + 1];
    return stack_site(walk, thread, caller, kind, depth, frames);
}

static __attribute__((noinline)) uint32_t native_site(struct thread *thread, struct caller caller,
                                                      enum site_kind kind)
{
    return unwind_site(thread, caller, kind);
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

uint32_t script_walk_site(struct thread *thread, struct caller caller, enum site_kind kind, uint64_t top_key)
{
    uint32_t depth = LOAD(REGION->control.depth);
    depth = depth > SCRIPT.least_depth ? depth : SCRIPT.least_depth;
    thread->cost_ns += COST_SCRIPT_WALK_NS;
    struct script_walk walk;
    walk.facts = config.script_facts;
    walk.readable = page_readable;
    walk.known_pages = state.known_pages;
    walk.named = depth != 0;
    walk.collections = UINT64_MAX;
    walk.own[0] = 0;
    if (script_avoids(caller) || !NEXT(&walk))
        return native_site(thread, caller, kind);
    if (walk.collections != UINT64_MAX)
        log_collections(thread, (uint32_t)walk.collections);
    if (depth)
        return likely(thread->thread_buffer)
                   ? stack_site(&walk, thread, caller, kind, depth, thread->thread_buffer->frames)
                   : stack_site_unbuffered(&walk, thread, caller, kind, depth);
    uint64_t key = mix(~walk.key - kind);
    uint32_t site = script_recall(key) ?: remember(key, line_site(&walk, kind));
    return top_key ? remember(top_key, site) : site;
}

void script_follow_loader(void)
{
    uint32_t reader = LOAD(SCRIPT.state), interpreter = modules_find(SCRIPT.interpreter);
    if (reader == READER_ON && modules_are_going() && !MODULES[interpreter].pinned) {
        __atomic_store_n(&SCRIPT.state, READER_SUSPENDED, __ATOMIC_SEQ_CST);
        threads_await_readers();
    } else if (reader == READER_SUSPENDED && !modules_are_going()) {
        STORE(SCRIPT.state, interpreter ? READER_ON : READER_OFF);
    }
}

bool script_is_ending(void)
{
    if (!SCRIPT.is_running)
        return false;
    // Marked as a reader is, so that script_follow_loader() waits for the call. Without a mark, assume the
    // worst.
    struct thread *thread = thread_find();
    if (!thread)
        return true;
    uint32_t was_reading = thread->reading;
    thread_begin_reading(thread);
    bool ending =
        LOAD(SCRIPT.state) == READER_ON && SCRIPT.is_running && !((int (*)(void))SCRIPT.is_running)();
    STORE(thread->reading, was_reading);
    return ending;
}
