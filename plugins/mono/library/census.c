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

// NOLINTNEXTLINE(readability-non-const-parameter): Mono's signature
static int count_object(MonoObject *object, MonoClass *class, uintptr_t size, uintptr_t count,
                        MonoObject **refs, uintptr_t *offsets, void *context)
{
    (void)object, (void)count, (void)refs, (void)offsets;
    struct census *census = context;
    if (!size)
        return 0;
    uint32_t *slot = slot_for(census, class);
    if (!*slot && census->used < SHARED_ROWS)
        census->tallies[ *slot = ++census->used].class = class;
    size = (size + 7) & ~7UL;
    census->tallies[*slot].count++;
    census->tallies[*slot].bytes += size;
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
    struct census *census = reserve(sizeof *census);
    if (!census) {
        answer_fail("Mono has no memory left for a table of its classes");
        return;
    }
    if (collect_then(count_heap, census))
        use(request, census);
    release(census, sizeof *census);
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
    MonoObject *objects[SHARED_OBJECTS_MAX];
};

// NOLINTNEXTLINE(readability-non-const-parameter): Mono's signature
static int take_object(MonoObject *object, MonoClass *class, uintptr_t size, uintptr_t count,
                       MonoObject **refs, uintptr_t *offsets, void *context)
{
    (void)count, (void)refs, (void)offsets;
    struct instance_list *found = context;
    if (size && found->census->tallies[*slot_for(found->census, class)].wanted &&
        found->total++ < found->limit)
        found->objects[found->total - 1] = object;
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
    struct instance_list found = {.census = census, .limit = request->limit};
    if (!select_classes(census, request->type, true) && !select_classes(census, request->type, false)) {
        answer_fail("no live object is of the type '%.200s'; `types` lists the names", request->type);
        return;
    }
    collect_then(take_objects, &found);
    for (size_t i = 0; i < found.total && i < found.limit; i++)
        answer_object(found.objects[i], -1);
    shared->head.answer.total = found.total;
}

void answer_instances(const struct shared_request *request)
{
    with_census(request, list_instances);
}
