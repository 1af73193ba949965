// Walks of the heap by class: the histogram, and the instances of a type.
// The walk gives an object with many references in several parts, and only the first has its size.
#include "mono/library/library.h"

#include <string.h>

#define SLOTS (2 * SHARED_ROWS)

struct tally {
    MonoClass *class;
    uint64_t count, bytes;
    bool wanted;
};

struct census {
    uint32_t slots[SLOTS]; // numbers of tallies, from 1
    struct tally tallies[SHARED_ROWS + 1];
    uint32_t used;
    uint64_t objects, bytes;
};

static uint32_t *slot_for(struct census *census, const MonoClass *class)
{
    size_t at = mix(0, (uintptr_t) class) % SLOTS;
    while (census->slots[at] && census->tallies[census->slots[at]].class != class)
        at = (at + 1) % SLOTS;
    return &census->slots[at];
}

struct census *census_create(void)
{
    struct census *census = reserve(sizeof *census);
    if (!census)
        answer_fail("Mono has no memory left for a table of its classes");
    return census;
}

void census_destroy(struct census *census)
{
    release(census, sizeof *census);
}

uint32_t census_number(struct census *census, MonoClass *class)
{
    uint32_t *slot = slot_for(census, class);
    if (!*slot && census->used < SHARED_ROWS)
        census->tallies[ *slot = ++census->used].class = class;
    return *slot;
}

MonoClass *census_class(const struct census *census, uint32_t number)
{
    return number <= census->used ? census->tallies[number].class : NULL;
}

// NOLINTNEXTLINE(readability-non-const-parameter): Mono's signature
static int count_object(MonoObject *object, MonoClass *class, uintptr_t size, uintptr_t count,
                        MonoObject **refs, uintptr_t *offsets, void *context)
{
    (void)object, (void)count, (void)refs, (void)offsets;
    struct census *census = context;
    if (!size)
        return 0;
    struct tally *tally = &census->tallies[census_number(census, class)];
    size = (size + 7) & ~7UL;
    tally->count++;
    tally->bytes += size;
    census->objects++;
    census->bytes += size;
    return 0;
}

static void count_heap(void *context)
{
    struct census *census = context;
    mono_gc_walk_heap(0, count_object, census);
    collections_note_census(census->objects, census->bytes);
    shared->head.answer.cut_short = census->tallies[0].count > 0;
}

static void with_census(const struct shared_request *request,
                        void (*use)(const struct shared_request *request, struct census *census))
{
    struct census *census = census_create();
    if (!census)
        return;
    if (collect_then(count_heap, census))
        use(request, census);
    census_destroy(census);
}

static void list_types(const struct shared_request *request, struct census *census)
{
    (void)request;
    for (const struct tally *tally = census->tallies + 1; tally <= census->tallies + census->used; tally++)
        answer_add((struct shared_row){
            .type = answer_class(tally->class), .count = tally->count, .bytes = tally->bytes});
}

void answer_types(const struct shared_request *request)
{
    with_census(request, list_types);
}

// On our stack, where the collector sees them and leaves them in place.
struct instance_list {
    struct census *census;
    uint64_t limit, total;
    bool largest;
    struct instance {
        MonoObject *object;
        uint64_t bytes;
    } items[SHARED_OBJECTS_MAX]; // if `largest`, a binary heap with the smallest first, and zeros for none
};

static void replace_smallest(struct instance_list *found, struct instance new)
{
    struct instance *items = found->items;
    size_t at = 0;
    for (size_t child = 1; child < found->limit; at = child, child = 2 * at + 1) {
        child += child + 1 < found->limit && items[child + 1].bytes < items[child].bytes;
        if (items[child].bytes >= new.bytes)
            break;
        items[at] = items[child];
    }
    items[at] = new;
}

// NOLINTNEXTLINE(readability-non-const-parameter): Mono's signature
static int take_object(MonoObject *object, MonoClass *class, uintptr_t size, uintptr_t count,
                       MonoObject **refs, uintptr_t *offsets, void *context)
{
    (void)count, (void)refs, (void)offsets;
    struct instance_list *found = context;
    if (!size || !found->census->tallies[*slot_for(found->census, class)].wanted)
        return 0;
    struct instance instance = {object, own_size(object, size)};
    if (found->largest && instance.bytes > found->items[0].bytes)
        replace_smallest(found, instance);
    else if (!found->largest && found->total < found->limit)
        found->items[found->total] = instance;
    found->total++;
    return 0;
}

static void take_objects(void *found)
{
    mono_gc_walk_heap(0, take_object, found);
}

// Marks the classes named `typed`: by full name, or unless `whole` also without the namespace.
static bool select_classes(struct census *census, const char *typed, bool whole)
{
    bool any = false;
    for (struct tally *tally = census->tallies + 1; tally <= census->tallies + census->used; tally++) {
        char *name = class_name(tally->class);
        const char *tail = name + strlen(name) - strnlen(name, strlen(typed));
        tally->wanted = strcmp(tail, typed) == 0 && (tail == name || (!whole && tail[-1] == '.'));
        any |= tally->wanted;
        mono_free(name);
    }
    return any;
}

// Classes cannot be named while the world is stopped, so this takes a second collection.
static void list_instances(const struct shared_request *request, struct census *census)
{
    struct instance_list found = {.census = census, .limit = request->limit, .largest = request->largest};
    if (!select_classes(census, request->type, true) && !select_classes(census, request->type, false)) {
        answer_fail("no live object is of the type '%.200s'; `types` lists the names", request->type);
        return;
    }
    collect_then(take_objects, &found);
    for (size_t i = 0; i < found.limit; i++)
        if (found.items[i].object)
            answer_object(found.items[i].object);
    shared->head.answer.total = found.total;
}

void answer_instances(const struct shared_request *request)
{
    with_census(request, list_instances);
}
