// Sites with script lines, from the reader that a runtime's plugin has supplied.
#pragma once

#include "agent/stacks/site_cache.h"
#include "agent/stacks/unwind.h"

#define SCRIPT (config.settings.script)

// The site that is cached under a key, or 0.
INLINE uint32_t script_recall(uint64_t key)
{
    return site_cache_find(SITE_CACHE_PLACES(REGION->names, key), key);
}

// A reader may use thread-local storage, which the loader allocates and moves.
INLINE bool script_avoids(struct caller caller)
{
    return CALLER_IP(caller) - SCRIPT.loader_start < SCRIPT.loader_bytes;
}

// By walking the frames. The site of a line alone is cached under `top_key`, unless that is 0.
uint32_t script_walk_site(struct thread *thread, struct caller caller, enum site_kind kind, uint64_t top_key);

INLINE uint32_t script_site(struct thread *thread, struct caller caller, enum site_kind kind)
{
    uint64_t key = 0;
    if (likely(kind == SITE_MALLOC && !(LOAD(REGION->control.depth) | SCRIPT.least_depth) &&
               !script_avoids(caller)))
        key = ((typeof(script_top_frame_key) *)SCRIPT.top_frame_key)(config.script_facts, state.known_pages);
    uint32_t site = likely(key) ? script_recall(key) : 0;
    return likely(site) ? site : script_walk_site(thread, caller, kind, key);
}

// Call after modules_refresh(). The reader calls into the interpreter, so it is suspended while the loader
// unmaps libraries, and turned off if the interpreter was among them.
void script_follow_loader(void);
// Whether the interpreter may be freeing the frames of other threads.
bool script_is_ending(void);

// The site of an allocation; 0 if there is no room for a new one.
INLINE uint32_t site_of(struct thread *thread, struct caller caller, enum site_kind kind)
{
    thread_begin_reading(thread);
    uint32_t site = LOAD(SCRIPT.state) == READER_ON ? script_site(thread, caller, kind)
                                                    : unwind_site(thread, caller, kind);
    STORE(thread->reading, 0);
    return site;
}
