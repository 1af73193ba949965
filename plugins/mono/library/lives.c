// Every object from its allocation to its death. A weak handle follows it: unlike Mono's move events, that
// also tells a pinned survivor from a dead object.
#include "mono/library/library.h"

#define CHUNK_LIVES (1U << 16)
#define CHUNKS (1U << 13)
#define HANDLE_TYPE_BITS 3 // above them is a slot that no other living handle of the type has

struct life {
    uint32_t handle; // written last; 0 in an unused entry
    uint32_t site;
    uint64_t bytes : 63, old : 1;
};

// By the handle's slot, so that no two threads ever want one entry.
static struct life *chunks[CHUNKS];

static struct life *life_for(uint32_t handle)
{
    uint32_t slot = handle >> HANDLE_TYPE_BITS;
    struct life **chunk = &chunks[slot / CHUNK_LIVES];
    if (!*chunk) // the loser of a race wastes only address space
        __sync_bool_compare_and_swap(chunk, NULL, reserve(CHUNK_LIVES * sizeof **chunk));
    return *chunk ? &(*chunk)[slot % CHUNK_LIVES] : NULL;
}

static bool follow(MonoObject *object, uint32_t site, uint64_t bytes)
{
    const struct shared_header *head = &shared->head;
    if ((int64_t)(head->objects - head->dead_objects - head->dropped) > (int64_t)head->handles_max)
        return false;
    uint32_t handle = mono_gchandle_new_weakref(object, true);
    struct life *life = life_for(handle);
    if (!life || life->handle) {
        mono_gchandle_free(handle);
        return false;
    }
    *life = (struct life){.site = site, .bytes = bytes};
    PUBLISH(life->handle, handle);
    return true;
}

static void on_allocation(MonoProfiler *unused, MonoObject *object)
{
    (void)unused;
    if (in_library || !shared->head.counting)
        return;
    in_library = true;
    uint64_t bytes = (mono_object_get_size(object) + 7UL) & ~7UL; // as the collector lays it out
    uint32_t site = site_here(mono_object_get_class(object));
    ADD(shared->sites[site].count, 1);
    ADD(shared->sites[site].bytes, bytes);
    ADD(shared->head.objects, 1);
    ADD(shared->head.bytes, bytes);
    if (!follow(object, site, bytes) || !site)
        ADD(shared->head.dropped, 1);
    in_library = false;
}

static void forget(struct life *life)
{
    mono_gchandle_free(life->handle);
    life->handle = 0;
}

static void review(struct life *life, bool major)
{
    struct shared_site *site = &shared->sites[life->site];
    if (life->old && !major) {
        site->survivals++;
        return;
    }
    MonoObject *object = mono_gchandle_get_target(life->handle);
    if (object) {
        site->survivals++;
        life->old = mono_gc_get_generation(object) > 0;
        return;
    }
    site->dead_count++;
    site->dead_bytes += life->bytes;
    shared->head.dead_objects++;
    shared->head.dead_bytes += life->bytes;
    forget(life);
}

void lives_review(bool major)
{
    static bool finished;
    bool counting = shared->head.counting;
    for (size_t chunk = 0; chunk < CHUNKS && !finished; chunk++) {
        for (size_t i = 0; chunks[chunk] && i < CHUNK_LIVES; i++) {
            struct life *life = &chunks[chunk][i];
            if (life->handle && counting)
                review(life, major);
            else if (life->handle)
                forget(life);
        }
    }
    finished = !counting; // it never starts again
}

void lives_listen(void)
{
    mono_profiler_set_gc_allocation_callback(profiler, on_allocation);
}
