// One collection and one walk, which send the roots, the objects and their references to the inspector.
#include "mono/library/library.h"

#include <pthread.h>
#include <setjmp.h>

#define THREADS_MAX 4096
// In place of a root's address, SGen gives 1 and 2 for its queues of finalizers, and 3 for an ephemeron.
#define LAST_FINALIZER_QUEUE 2
#define EPHEMERON_ROOT 3
#define LAST_PSEUDO_ADDRESS 4095
#define HANDLE_TAG 3 // in the low bits of a strong handle's slot

// On our stack, where the collector sees its objects and leaves them in place.
struct walk {
    const struct shared_request *request;
    struct census *census;
    MonoClass *ephemerons, *thread_class;
    MonoClass *class; // of the last object that was sent
    uint32_t class_number;
    bool is_array;
    jmp_buf broken_off;
    MonoObject *sought, *last_sent;
    uint64_t slot_bytes; // of the object whose parts are arriving
    uint64_t objects, bytes;
    size_t followed_count, thread_count;
    MonoObject *followed[FOLLOWED_MAX], *threads[THREADS_MAX];
};

static pthread_t asking_thread; // another thread may collect too, and its roots would be stale
static char *own_stack;
static size_t own_stack_size;
static uint64_t roots_collection;

static void send(enum shared_record_kind kind, const void *address)
{
    stream_add((struct shared_record){.kind = kind, .address = (uintptr_t)address});
}

static enum shared_record_kind root_kind(const mono_byte *address, const MonoObject *object)
{
    if ((uintptr_t)address <= LAST_PSEUDO_ADDRESS)
        return (uintptr_t)address <= LAST_FINALIZER_QUEUE ? RECORD_FINALIZER : RECORD_ROOT;
    return *(const uintptr_t *)address == ((uintptr_t)object | HANDLE_TAG) ? RECORD_HANDLE : RECORD_ROOT;
}

static void on_roots(MonoProfiler *unused, uint64_t count, const mono_byte *const *addresses,
                     MonoObject *const *objects)
{
    (void)unused;
    if (!pthread_equal(pthread_self(), asking_thread))
        return;
    if (roots_collection != collections_ended())
        send(RECORD_NEW_ROOTS, NULL);
    roots_collection = collections_ended();
    for (size_t i = 0; i < count; i++) {
        if ((uintptr_t)addresses[i] - (uintptr_t)own_stack <= own_stack_size ||
            (uintptr_t)addresses[i] == EPHEMERON_ROOT)
            continue;
        send(root_kind(addresses[i], objects[i]), addresses[i]);
        send(RECORD_REFERENCE, objects[i]);
    }
}

static void find_own_stack(void)
{
    pthread_attr_t attributes;
    asking_thread = pthread_self();
    if (pthread_getattr_np(asking_thread, &attributes) == 0) {
        pthread_attr_getstack(&attributes, (void **)&own_stack, &own_stack_size);
        pthread_attr_destroy(&attributes);
    }
}

static void follow(struct walk *walk, MonoObject *object)
{
    if (walk->followed_count < FOLLOWED_MAX)
        walk->followed[walk->followed_count++] = object;
}

static void send_object(struct walk *walk, MonoObject *object, MonoClass *class)
{
    if (object == walk->last_sent)
        return;
    walk->last_sent = object;
    if (class != walk->class) {
        walk->class = class;
        walk->class_number = census_number(walk->census, class);
        walk->is_array = mono_class_get_rank(class);
    }
    uint64_t bytes =
        walk->request->walk >= WALK_PATHS ? own_size(object, walk->slot_bytes) : walk->slot_bytes;
    stream_add((struct shared_record){.kind = RECORD_OBJECT,
                                      .address = (uintptr_t)object,
                                      .words = (uint32_t)(bytes / 8),
                                      .class = walk->class_number & 0xffffff});
    if (walk->request->walk == WALK_REFERRERS || mono_gc_get_generation(object) == 0)
        follow(walk, object);
}

static void send_reference(struct walk *walk, MonoObject *from, MonoClass *class, MonoObject *to,
                           uintptr_t offset)
{
    enum shared_walk mode = walk->request->walk;
    if (!to || (mode == WALK_REFERRERS && to != walk->sought))
        return;
    send_object(walk, from, class);
    uint32_t number = mode == WALK_SUMMED ? census_number(walk->census, mono_object_get_class(to)) : 0;
    stream_add((struct shared_record){.kind = RECORD_REFERENCE,
                                      .address = (uintptr_t)to,
                                      .words = (uint32_t)(offset / 8),
                                      .class = number & 0xffffff});
}

// The walk gives no references for the entries of a ConditionalWeakTable. It holds its values, not its keys.
static void send_ephemerons(struct walk *walk, MonoObject *array)
{
    struct {
        MonoObject *key, *value;
    } *entries = (void *)mono_array_addr_with_size((MonoArray *)array, sizeof *entries, 0);
    for (size_t i = 0, count = mono_array_length((MonoArray *)array); i < count; i++)
        send_reference(walk, array, walk->ephemerons, entries[i].value,
                       (uintptr_t)&entries[i].value - (uintptr_t)array);
}

static void begin_object(struct walk *walk, MonoObject *object, MonoClass *class, uint64_t size)
{
    walk->slot_bytes = (size + 7) & ~7UL;
    walk->objects++;
    walk->bytes += walk->slot_bytes;
    if (class == walk->thread_class && walk->thread_count < THREADS_MAX)
        walk->threads[walk->thread_count++] = object;
    if (walk->request->walk < WALK_PATHS || object == walk->sought)
        send_object(walk, object, class);
    if (class == walk->ephemerons)
        send_ephemerons(walk, object);
}

// An object with many references comes in several parts, and only the first has its size.
// NOLINTNEXTLINE(readability-non-const-parameter): Mono's signature
static int send_part(MonoObject *object, MonoClass *class, uintptr_t size, uintptr_t count, MonoObject **refs,
                     uintptr_t *offsets, void *context)
{
    struct walk *walk = context;
    if (!stream_is_open()) // Mono ignores our result. Its walk holds no lock, and has nothing to undo
        longjmp(walk->broken_off, 1);
    if (size)
        begin_object(walk, object, class, size);
    for (size_t i = 0; i < count; i++)
        send_reference(walk, object, class, refs[i], offsets[i]);
    if (count && object == walk->last_sent && walk->is_array)
        send(RECORD_LENGTH, (void *)mono_array_length((MonoArray *)object));
    return 0;
}

static bool seeks_object(const struct shared_request *request)
{
    return request->walk >= WALK_PATHS || request->id;
}

static void send_heap(void *context)
{
    struct walk *walk = context;
    unloading_mark();
    addresses_mark();
    if (seeks_object(walk->request)) {
        walk->sought = id_find(walk->request->id);
        if (!walk->sought)
            return;
        send(RECORD_SOUGHT, walk->sought);
        follow(walk, walk->sought);
    }
    if (setjmp(walk->broken_off))
        return;
    mono_gc_walk_heap(0, send_part, walk);
    collections_note_census(walk->objects, walk->bytes);
    stream_end();
}

static void answer_domain(MonoDomain *domain, void *unused)
{
    (void)unused;
    answer_add(
        (struct shared_row){.kind = ROW_DOMAIN, .type = answer_text("domain"), .id = (uintptr_t)domain});
}

static void describe(void *context)
{
    const struct walk *walk = context;
    addresses_follow(walk->followed, walk->followed_count);
    mono_domain_foreach(answer_domain, NULL);
    for (size_t i = 0; i < walk->thread_count; i++)
        answer_thread(walk->threads[i]);
    for (uint32_t number = 1; census_class(walk->census, number) && !shared->head.answer.cut_short; number++)
        answer_layout(census_class(walk->census, number));
}

void answer_graph(const struct shared_request *request)
{
    struct walk walk = {
        .request = request, .census = census_create(), .thread_class = mono_get_thread_class()};
    if (!walk.census)
        return;
    MonoClass *entry =
        mono_class_from_name(mono_get_corlib(), "System.Runtime.CompilerServices", "Ephemeron");
    walk.ephemerons = entry ? mono_array_class_get(entry, 1) : NULL;
    find_own_stack();
    stream_begin(request->pause_ns);
    mono_profiler_set_gc_roots_callback(profiler, on_roots);
    bool walked = collect_then(send_heap, &walk);
    mono_profiler_set_gc_roots_callback(profiler, NULL);
    if (walked && (!seeks_object(request) || id_require(request->id)))
        unloading_guard(describe, &walk);
    census_destroy(walk.census);
}
