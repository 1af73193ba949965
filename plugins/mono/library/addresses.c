// The inspector knows which objects need an ID only after the world has started again. An old object stays
// where the walk met it until the next major collection; the few young ones are followed by weak handles.
#include "mono/library/library.h"

#define SLOTS 4096U
_Static_assert(SLOTS > 2 * SHARED_OBJECTS_MAX, "the table stays sparse");

static struct followed {
    uint64_t address;
    uint32_t handle;
} followed[FOLLOWED_MAX];
static size_t followed_count;
static uint64_t major_events_at_walk;

// On our stack, where the collector sees its objects and leaves them in place.
struct wanted {
    size_t count;
    MonoObject *volatile objects[SHARED_OBJECTS_MAX];
    uint16_t slots[SLOTS]; // numbers, from 1, of those that a second walk is to look for
};

static uint64_t address_of(size_t index)
{
    return shared->pointers[2 * index];
}

void addresses_mark(void)
{
    major_events_at_walk = collections_major_events();
}

void addresses_follow(MonoObject *const *objects, size_t count)
{
    while (followed_count)
        mono_gchandle_free(followed[--followed_count].handle);
    for (; followed_count < count; followed_count++)
        followed[followed_count] = (struct followed){
            (uintptr_t)objects[followed_count], mono_gchandle_new_weakref(objects[followed_count], false)};
}

// False if the object may have moved or died without our knowing.
static bool locate(uint64_t address, MonoObject *volatile *object)
{
    for (size_t i = 0; i < followed_count; i++) {
        if (followed[i].address == address) {
            *object = mono_gchandle_get_target(followed[i].handle);
            return true;
        }
    }
    if (mono_gc_get_generation((MonoObject *)address) == 0) // which looks only at the address
        return true;
    *object = (MonoObject *)address; // first, so that a collection after the check finds it
    if (collections_major_events() == major_events_at_walk)
        return true;
    *object = NULL;
    return false;
}

// NOLINTNEXTLINE(readability-non-const-parameter): Mono's signature
static int match_object(MonoObject *object, MonoClass *class, uintptr_t size, uintptr_t count,
                        MonoObject **refs, uintptr_t *offsets, void *context)
{
    (void)size, (void)count, (void)refs, (void)offsets;
    struct wanted *wanted = context;
    for (size_t at = mix(0, (uintptr_t)object) % SLOTS; wanted->slots[at]; at = (at + 1) % SLOTS) {
        size_t index = wanted->slots[at] - 1U;
        if (address_of(index) == (uintptr_t)object && shared->pointers[2 * index + 1] == (uintptr_t) class)
            wanted->objects[index] = object;
    }
    return 0;
}

static void match_heap(void *wanted)
{
    mono_gc_walk_heap(0, match_object, wanted);
}

static void answer_wanted(void *context)
{
    const struct wanted *wanted = context;
    for (size_t i = 0; i < wanted->count; i++)
        if (wanted->objects[i])
            answer_object(wanted->objects[i]);
        else
            answer_add((struct shared_row){.type = answer_text("gone")});
}

void answer_identify(const struct shared_request *request)
{
    struct wanted wanted = {.count = request->limit};
    for (size_t i = 0; i < wanted.count; i++) {
        if (locate(address_of(i), &wanted.objects[i]) || !request->may_collect)
            continue;
        size_t at = mix(0, address_of(i)) % SLOTS;
        while (wanted.slots[at])
            at = (at + 1) % SLOTS;
        wanted.slots[at] = (uint16_t)(i + 1);
        shared->head.answer.collected = 1;
    }
    if (!shared->head.answer.collected || collect_then(match_heap, &wanted))
        unloading_guard(answer_wanted, &wanted);
}
