// Sampled allocations, summed for each class and stack. A weak reference to each sampled object tells when
// it dies. Nothing calls into the VM under the lock, where a debugger could suspend the thread.
#include "jvm/agent/agent.h"

#include "agent/counting/poisson.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define SITES_MAX 32768
#define STACK_SITES_MAX (SITES_MAX * 3 / 4) // the rest are for classes without their stacks
#define SLOTS (2 * SITES_MAX)
#define SAMPLE_BYTES 64 // with malloc's header and the VM's handle

struct class_site {
    uint64_t key;
    uint64_t objects, bytes;
    uint64_t living, births; // of live samples: sum of weights, and of weight * collection count at birth
    uint64_t dead_ages, living_bytes;
    uint64_t newest_birth, new_objects, new_bytes; // of the samples that were born last
    struct packet description;
};

struct sample {
    struct sample *next;
    jweak object;
    uint64_t weight, bytes, birth;
    struct class_site *site;
};

struct site_table {
    size_t count, description_bytes, samples;
    uint64_t budget_bytes, dropped; // half of the budget is for descriptions, and half for samples
    struct sample *fresh;           // since the last sweep
    struct sample *swept;           // only the session's thread touches these
    uint16_t slots[SLOTS];          // a site's number + 1
    struct class_site sites[SITES_MAX];
};

static const jvmtiCapabilities sampling = {.can_generate_sampled_object_alloc_events = 1};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct site_table *table; // only the session's thread changes the pointer
static _Atomic uint32_t depth, interval;

struct allocation {
    char *signature;
    jvmtiFrameInfo frames[REGION_DEPTH_MAX];
    jint depth;
    struct sample *sample;
    struct packet description; // empty until it turns out to be needed
};

static uint64_t hash_mix(uint64_t key, uint64_t word)
{
    key = (key ^ word) * 0x9e3779b97f4a7c15;
    return key ^ key >> 29;
}

static uint64_t key_of(const struct allocation *allocation)
{
    uint64_t key = 1;
    for (const char *letter = allocation->signature; *letter; letter++)
        key = hash_mix(key, (uint8_t)*letter);
    for (jint i = 0; i < allocation->depth; i++)
        key = hash_mix(hash_mix(key, (uintptr_t)allocation->frames[i].method),
                       (uint64_t)allocation->frames[i].location);
    return key;
}

static uint16_t *slot_of(uint64_t key)
{
    size_t i = key % SLOTS;
    while (table->slots[i] && table->sites[table->slots[i] - 1].key != key)
        i = (i + 1) % SLOTS;
    return &table->slots[i];
}

enum outcome {
    COUNTED,
    NEEDS_DESCRIPTION,
    NEEDS_SHORTER_STACK,
    DROPPED
};

static enum outcome add_site(struct allocation *allocation, uint64_t key, uint16_t *slot)
{
    if (allocation->depth &&
        (table->count >= STACK_SITES_MAX || table->description_bytes > table->budget_bytes / 2))
        return NEEDS_SHORTER_STACK;
    if (table->count == SITES_MAX || allocation->description.bad)
        return DROPPED;
    if (!allocation->description.size)
        return NEEDS_DESCRIPTION;
    table->description_bytes += allocation->description.capacity;
    table->sites[table->count++] = (struct class_site){.key = key, .description = allocation->description};
    allocation->description = (struct packet){0};
    *slot = (uint16_t)table->count;
    return COUNTED;
}

static enum outcome count_locked(struct allocation *allocation, uint64_t key)
{
    uint16_t *slot = slot_of(key);
    enum outcome outcome = table->samples * SAMPLE_BYTES > table->budget_bytes / 2 ? DROPPED
                           : *slot                                                 ? COUNTED
                                   : add_site(allocation, key, slot);
    table->dropped += outcome == DROPPED;
    if (outcome != COUNTED)
        return outcome;
    struct sample *sample = allocation->sample;
    struct class_site *site = sample->site = &table->sites[*slot - 1];
    site->objects += sample->weight;
    site->bytes += sample->bytes;
    site->living_bytes += sample->bytes;
    if (sample->birth > site->newest_birth) {
        site->newest_birth = sample->birth;
        site->new_objects = site->new_bytes = 0;
    }
    site->new_objects += sample->weight;
    site->new_bytes += sample->bytes;
    site->living += sample->weight;
    site->births += sample->weight * sample->birth;
    sample->next = table->fresh;
    table->fresh = sample;
    table->samples++;
    return COUNTED;
}

static void describe(jvmtiEnv *env, JNIEnv *jni, struct allocation *allocation)
{
    packet_put_text(&allocation->description, allocation->signature);
    packet_put(&allocation->description, (uint32_t)allocation->depth, 4);
    for (jint i = 0; i < allocation->depth; i++)
        put_frame(&allocation->description, env, jni, allocation->frames[i]);
}

// True if the site table has taken the sample.
static bool count(jvmtiEnv *env, JNIEnv *jni, struct allocation *allocation)
{
    for (;;) {
        uint64_t key = key_of(allocation);
        pthread_mutex_lock(&lock);
        enum outcome outcome = table ? count_locked(allocation, key) : DROPPED;
        pthread_mutex_unlock(&lock);
        packet_deinit(&allocation->description);
        if (outcome == NEEDS_DESCRIPTION)
            describe(env, jni, allocation);
        else if (outcome == NEEDS_SHORTER_STACK)
            allocation->depth = 0;
        else
            return outcome == COUNTED;
    }
}

static void sample_destroy(JNIEnv *jni, struct sample *sample)
{
    if (sample->object)
        JNI(jni, DeleteWeakGlobalRef, sample->object);
    free(sample);
}

void JNICALL on_sample(jvmtiEnv *env, JNIEnv *jni, jthread thread, jobject object, jclass class, jlong size)
{
    (void)thread;
    struct weight weight = poisson_weight((uint64_t)size, interval);
    struct allocation allocation = {.sample = malloc(sizeof(struct sample))};
    if (!allocation.sample)
        return;
    *allocation.sample = (struct sample){.object = JNI(jni, NewWeakGlobalRef, object),
                                         .weight = weight.blocks,
                                         .bytes = weight.bytes,
                                         .birth = collections_count()};
    JVMTI(env, GetClassSignature, class, &allocation.signature, NULL);
    JVMTI(env, GetStackTrace, NULL, 0, (jint)depth, allocation.frames, &allocation.depth);
    if (!allocation.signature || !allocation.sample->object || !count(env, jni, &allocation))
        sample_destroy(jni, allocation.sample);
    jvmti_free(env, allocation.signature);
}

// Assumes that the object died in the latest collection.
static void count_death(JNIEnv *jni, struct sample *sample)
{
    uint64_t now = collections_count(), age = now > sample->birth ? now - sample->birth - 1 : 0;
    pthread_mutex_lock(&lock);
    sample->site->living -= sample->weight;
    sample->site->living_bytes -= sample->bytes;
    sample->site->births -= sample->weight * sample->birth;
    sample->site->dead_ages += sample->weight * age;
    table->samples--;
    pthread_mutex_unlock(&lock);
    sample_destroy(jni, sample);
}

static void sweep_list(JNIEnv *jni, struct sample *list)
{
    for (struct sample *next; list; list = next) {
        next = list->next;
        if (JNI(jni, IsSameObject, list->object, NULL)) {
            count_death(jni, list);
        } else {
            list->next = table->swept;
            table->swept = list;
        }
    }
}

void samples_sweep(struct session *session)
{
    if (!table)
        return;
    pthread_mutex_lock(&lock);
    struct sample *fresh = table->fresh, *older = table->swept;
    table->fresh = table->swept = NULL;
    pthread_mutex_unlock(&lock);
    sweep_list(session->jni, fresh);
    sweep_list(session->jni, older);
}

static void destroy_list(JNIEnv *jni, struct sample *list)
{
    for (struct sample *next; list; list = next) {
        next = list->next;
        sample_destroy(jni, list);
    }
}

static void replace_table(JNIEnv *jni, struct site_table *next)
{
    pthread_mutex_lock(&lock);
    struct site_table *old = table;
    table = next;
    pthread_mutex_unlock(&lock);
    if (!old)
        return;
    destroy_list(jni, old->fresh);
    destroy_list(jni, old->swept);
    while (old->count)
        packet_deinit(&old->sites[--old->count].description);
    free(old);
}

jvmtiError serve_sample(struct session *session)
{
    uint32_t new_depth = packet_get(&session->request, 4), new_interval = packet_get(&session->request, 4);
    uint64_t budget_bytes = packet_get(&session->request, 8);
    bool start_over = packet_get(&session->request, 1);
    if (new_depth > REGION_DEPTH_MAX || new_interval > INT32_MAX)
        return JVMTI_ERROR_ILLEGAL_ARGUMENT;
    // Only one environment can have this, so we never change the interval under another profiler.
    jvmtiEnv *env = events_env(session->vm);
    if (!env || JVMTI(env, AddCapabilities, &sampling) != JVMTI_ERROR_NONE)
        return JVMTI_ERROR_NOT_AVAILABLE;
    if (start_over || !table) {
        struct site_table *empty = calloc(1, sizeof *empty);
        if (!empty)
            return JVMTI_ERROR_OUT_OF_MEMORY;
        empty->budget_bytes = budget_bytes;
        replace_table(session->jni, empty);
    }
    depth = new_depth;
    interval = new_interval;
    return JVMTI(env, SetHeapSamplingInterval, (jint)new_interval)
               ?: JVMTI(env, SetEventNotificationMode, JVMTI_ENABLE, JVMTI_EVENT_SAMPLED_OBJECT_ALLOC, NULL);
}

void samples_stop(struct session *session)
{
    if (!table)
        return;
    jvmtiEnv *env = events_env(session->vm);
    JVMTI(env, SetEventNotificationMode, JVMTI_DISABLE, JVMTI_EVENT_SAMPLED_OBJECT_ALLOC, NULL);
    JVMTI(env, SetHeapSamplingInterval, JVM_SAMPLE_BYTES);
    JVMTI(env, RelinquishCapabilities, &sampling);
    replace_table(session->jni, NULL);
}

jvmtiError serve_sites(struct session *session)
{
    static uint64_t swept_at;
    struct packet *reply = &session->reply;
    size_t known = packet_get(&session->request, 4);
    if (!table)
        return JVMTI_ERROR_NOT_AVAILABLE;
    // Some collections send no event.
    if (swept_at != collections_count()) {
        swept_at = collections_count();
        samples_sweep(session);
    }
    pthread_mutex_lock(&lock);
    uint64_t now = collections_count();
    packet_put(reply, table->dropped, 8);
    packet_put(reply, table->count, 4);
    for (size_t i = 0; i < table->count; i++) {
        const struct class_site *site = &table->sites[i];
        packet_put(reply, site->objects, 8);
        packet_put(reply, site->bytes, 8);
        packet_put(reply, site->dead_ages + site->living * now - site->births, 8);
        packet_put(reply, site->living, 8);
        packet_put(reply, site->living_bytes, 8);
        packet_put(reply, site->newest_birth >= swept_at ? site->new_objects : 0, 8);
        packet_put(reply, site->newest_birth >= swept_at ? site->new_bytes : 0, 8);
        if (i >= known)
            packet_put_bytes(reply, site->description.bytes, site->description.size);
    }
    pthread_mutex_unlock(&lock);
    return JVMTI_ERROR_NONE;
}
