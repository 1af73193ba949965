// The collector's roots, and the names of those that are static fields.
#include "mono/library/library.h"

#include <mono/metadata/attrdefs.h>
#include <pthread.h>
#include <stdio.h>

#define ROOTS_MAX (4U << 20)
#define AREAS_MAX (64U << 10)

// Where a class keeps its static fields.
static struct area {
    const mono_byte *start; // NULL once it is gone
    size_t size;
    MonoVTable *vtable;
} areas[AREAS_MAX];
static uint64_t area_count;

static struct root *roots;
static size_t root_count;
static pthread_t asking_thread; // another thread may collect too, and its roots would be stale
static char *own_stack;
static size_t own_stack_size;

static void on_register(MonoProfiler *unused, const mono_byte *start, uintptr_t size, MonoGCRootSource source,
                        const void *key, const char *name)
{
    (void)unused, (void)name;
    uint64_t at = source == MONO_ROOT_SOURCE_STATIC && key ? ADD(area_count, 1) : AREAS_MAX;
    if (at < AREAS_MAX)
        areas[at] = (struct area){.start = start, .size = size, .vtable = (MonoVTable *)key};
}

static struct area *area_at(const void *address)
{
    for (size_t i = 0; i < area_count && i < AREAS_MAX; i++)
        if (areas[i].start && (uintptr_t)address - (uintptr_t)areas[i].start < areas[i].size)
            return &areas[i];
    return NULL;
}

static void on_unregister(MonoProfiler *unused, const mono_byte *start)
{
    (void)unused;
    struct area *area = area_at(start);
    if (area)
        area->start = NULL;
}

void roots_listen(void)
{
    mono_profiler_set_gc_root_register_callback(profiler, on_register);
    mono_profiler_set_gc_root_unregister_callback(profiler, on_unregister);
}

static void on_roots(MonoProfiler *unused, uint64_t count, const mono_byte *const *addresses,
                     MonoObject *const *objects)
{
    (void)unused;
    if (!pthread_equal(pthread_self(), asking_thread))
        return;
    for (size_t i = 0; i < count && root_count < ROOTS_MAX; i++)
        if ((uintptr_t)addresses[i] - (uintptr_t)own_stack > own_stack_size)
            roots[root_count++] = (struct root){.address = addresses[i], .object = objects[i]};
}

bool roots_begin(void)
{
    pthread_attr_t attributes;
    asking_thread = pthread_self();
    if (pthread_getattr_np(asking_thread, &attributes) == 0) {
        pthread_attr_getstack(&attributes, (void **)&own_stack, &own_stack_size);
        pthread_attr_destroy(&attributes);
    }
    root_count = 0;
    roots = reserve(ROOTS_MAX * sizeof *roots);
    if (roots)
        mono_profiler_set_gc_roots_callback(profiler, on_roots);
    else
        answer_fail("Mono has no memory left for a list of its roots");
    return roots;
}

void roots_end(void)
{
    mono_profiler_set_gc_roots_callback(profiler, NULL);
    release(roots, ROOTS_MAX * sizeof *roots);
}

const struct root *roots_found(size_t *count)
{
    *count = root_count;
    return roots;
}

bool root_is_static(const struct root *root)
{
    return area_at(root->address);
}

// The last that starts at or before the offset: a static struct may hold the reference.
static const char *static_field_at(MonoClass *class, size_t offset)
{
    MonoClassField *best = NULL;
    void *cursor = NULL;
    for (MonoClassField *field; (field = mono_class_get_fields(class, &cursor));) {
        uint32_t flags = mono_field_get_flags(field), at = mono_field_get_offset(field);
        if (flags & MONO_FIELD_ATTR_STATIC &&
            !(flags & (MONO_FIELD_ATTR_LITERAL | MONO_FIELD_ATTR_HAS_RVA)) && at <= offset &&
            (!best || at > mono_field_get_offset(best)))
            best = field;
    }
    return best ? mono_field_get_name(best) : "?";
}

void answer_root(const struct root *root)
{
    const struct area *area = area_at(root->address);
    if (!area) {
        answer_add((struct shared_row){
            .type = answer_text("root"),
            .value = answer_text(area_count ? "a stack, a handle or the runtime"
                                            : "a static field, a stack, a handle or the runtime")});
        return;
    }
    MonoClass *class = mono_vtable_class(area->vtable);
    char field[1024], *name = class_name(class);
    snprintf(field, sizeof field, "%s.%s", name,
             static_field_at(class, (size_t)((const mono_byte *)root->address - area->start)));
    mono_free(name);
    answer_add((struct shared_row){.type = answer_text("static field"), .field = answer_text(field)});
}
