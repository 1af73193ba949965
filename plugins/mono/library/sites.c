// Types and stacks. Each is named when it is first seen, as Mono may unload it later.
#include "mono/library/library.h"
#include "symbols/recursion.h"

#include <mono/metadata/debug-helpers.h>
#include <mono/metadata/mono-debug.h>

#define BUCKETS (1U << 16)
#define NODES (1U << 20)
#define FRAMES_WALKED_MAX 1024 // of a deep recursion
#define METHOD_GROUPS 4096

// From 64-bit hashes to numbers. Two threads may both enter a key: the inspector merges equal names.
static struct {
    uint32_t buckets[BUCKETS];
    uint64_t used;
    struct node {
        uint64_t key;
        uint32_t value, next;
    } nodes[NODES];
} * known;

// Raised when Mono frees a class or a method, whose address may then come back as another's.
static uint64_t unloadings;
static uint32_t frees[METHOD_GROUPS];
static bool runtime_is_up;

static uint32_t cache_get(uint64_t key)
{
    uint32_t at = __atomic_load_n(&known->buckets[key % BUCKETS], __ATOMIC_ACQUIRE);
    while (at && known->nodes[at].key != key)
        at = known->nodes[at].next;
    return known->nodes[at].value;
}

static uint32_t cache_put(uint64_t key, uint32_t value)
{
    uint64_t at = value ? ADD(known->used, 1) + 1 : NODES;
    if (at >= NODES)
        return value;
    struct node *node = &known->nodes[at];
    *node = (struct node){.key = key, .value = value};
    while (!__atomic_compare_exchange_n(&known->buckets[key % BUCKETS], &node->next, (uint32_t)at, false,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        continue;
    return value;
}

static uint32_t *frees_of(const MonoMethod *method)
{
    return &frees[mix(0, (uintptr_t)method) % METHOD_GROUPS];
}

// Frees `text`.
static uint32_t keep_text(char *text)
{
    uint32_t offset = text_append(shared->text, &shared->head.text_used, text);
    mono_free(text);
    return offset;
}

struct walk {
    size_t count, wanted, walked;
    uint64_t keys[SHARED_DEPTH_MAX + 1];
    struct call {
        MonoMethod *method;
        int32_t offset;
    } calls[SHARED_DEPTH_MAX + 1];
};

// Recursion is folded as we go, so that it does not use up the depth.
static mono_bool take_frame(MonoMethod *method, int32_t offset, int32_t il_offset, mono_bool managed,
                            void *context)
{
    (void)il_offset;
    struct walk *walk = context;
    if (!managed || !method)
        return false;
    walk->calls[walk->count] = (struct call){.method = method, .offset = offset};
    walk->keys[walk->count++] =
        mix(mix(mix(unloadings, *frees_of(method)), (uintptr_t)method), (uint64_t)offset + 1);
    walk->count -= repeat_at_end(walk->keys, walk->count);
    return walk->count >= walk->wanted || ++walk->walked >= FRAMES_WALKED_MAX;
}

static uint32_t add_frame(const struct call *call)
{
    uint64_t number = ADD(shared->head.frames_used, 1) + 1;
    if (number >= SHARED_FRAMES)
        return 0;
    struct shared_frame *frame = &shared->frames[number];
    frame->function = keep_text(mono_method_full_name(call->method, true));
    MonoDebugSourceLocation *location =
        mono_debug_lookup_source_location(call->method, (uint32_t)call->offset, mono_domain_get());
    if (location) {
        frame->file = text_append(shared->text, &shared->head.text_used, location->source_file);
        frame->line = location->row;
        mono_debug_free_source_location(location);
    }
    return (uint32_t)number;
}

static uint32_t add_site(MonoClass *class, uint64_t class_key, const struct walk *walk, uint32_t epoch)
{
    uint64_t number = ADD(shared->head.sites_used, 1) + 1, first = ADD(shared->head.words_used, walk->count);
    if (number >= SHARED_SITES || first + walk->count > SHARED_WORDS)
        return 0;
    for (size_t i = 0; i < walk->count; i++)
        shared->words[first + i] =
            cache_get(walk->keys[i]) ?: cache_put(walk->keys[i], add_frame(&walk->calls[i]));
    struct shared_site *site = &shared->sites[number];
    site->epoch = epoch;
    site->first_word = (uint32_t)first;
    site->depth = (uint32_t)walk->count;
    PUBLISH(site->type, cache_get(class_key) ?: cache_put(class_key, keep_text(class_name(class))));
    return site->type ? (uint32_t)number : 0;
}

uint32_t site_here(MonoClass *class)
{
    if (!known)
        return 0;
    uint32_t depth = shared->head.depth, epoch = shared->head.epoch;
    struct walk walk;
    walk.count = walk.walked = 0;
    walk.wanted = MAX(1, MIN(depth, SHARED_DEPTH_MAX));
    if (runtime_is_up)
        mono_stack_walk_no_il(take_frame, &walk);
    uint64_t class_key = mix(mix(unloadings, 1), (uintptr_t) class), key = mix(class_key, epoch + 1UL);
    for (size_t i = 0; i < walk.count; i++)
        key = mix(key * 3, walk.keys[i]);
    return cache_get(key) ?: cache_put(key, add_site(class, class_key, &walk, epoch));
}

void sites_begin_stacks(void)
{
    runtime_is_up = true;
    shared->head.has_lines = (uint32_t)mono_debug_enabled();
}

static void on_unloading(MonoProfiler *unused, MonoImage *image)
{
    (void)unused, (void)image;
    ADD(unloadings, 1UL << 32);
}

static void on_method_free(MonoProfiler *unused, MonoMethod *method)
{
    (void)unused;
    ADD(*frees_of(method), 1);
}

void sites_listen(void)
{
    known = reserve(sizeof *known);
    mono_profiler_set_image_unloaded_callback(profiler, on_unloading);
    mono_profiler_set_method_free_callback(profiler, on_method_free);
}
