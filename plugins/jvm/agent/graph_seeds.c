// What JNI can tell of the graph while the VM still runs.
#include "jvm/agent/graph.h"

#include <stdlib.h>
#include <string.h>

#define INTERFACES_MAX 256 // of one class, with those that it inherits

struct seeding {
    struct walk *walk;
    JNIEnv *jni;
    jclass *classes;
    jclass class_class, reference_class, soft_class, final_class;
};

static jlong tag_of(const struct walk *walk, jobject object)
{
    jlong tag = 0;
    JVMTI(walk->tags, GetTag, object, &tag);
    return tag;
}

// Also deletes the local reference.
static uint32_t take_class(const struct walk *walk, jclass class)
{
    uint32_t node = walk_class(walk, tag_of(walk, class));
    JNI(walk->session->jni, DeleteLocalRef, class);
    return node;
}

uint32_t seed_object(struct walk *walk, jobject object)
{
    JNIEnv *jni = walk->session->jni;
    uint32_t node = tag_node(tag_of(walk, object));
    if (node || !object) {
        JNI(jni, DeleteLocalRef, object);
        return node;
    }
    jlong bytes = 0;
    JVMTI(walk->tags, GetObjectSize, object, &bytes);
    node = walk_add_node(walk, take_class(walk, JNI(jni, GetObjectClass, object)), bytes, 0);
    JVMTI(walk->tags, SetTag, object, node);
    return node;
}

static void inspect_class(struct seeding *seeding, uint32_t node)
{
    struct walk *walk = seeding->walk;
    struct walked_class *walked = &walk->classes[node];
    jclass class = seeding->classes[node - 1];
    char *signature = NULL;
    jfieldID *fields = NULL;
    JVMTI(walk->tags, SetTag, class, node);
    JVMTI(walk->tags, GetClassFields, class, &walked->field_count, &fields);
    jvmti_free(walk->tags, fields);
    if (JVMTI(walk->tags, GetClassSignature, class, &signature, NULL) != JVMTI_ERROR_NONE)
        return;
    walked->is_primitive_array = signature[0] == '[' && !value_is_object(signature[1]);
    if (strcmp(signature, "Ljava/lang/Class;") == 0)
        seeding->class_class = class;
    else if (strcmp(signature, "Ljava/lang/ref/Reference;") == 0)
        seeding->reference_class = class;
    else if (strcmp(signature, "Ljava/lang/ref/SoftReference;") == 0)
        seeding->soft_class = class;
    else if (strcmp(signature, "Ljava/lang/ref/FinalReference;") == 0)
        seeding->final_class = class;
    jvmti_free(walk->tags, signature);
}

struct interfaces {
    uint32_t nodes[INTERFACES_MAX];
    size_t count;
};

// Gives the number of fields in those interfaces of the class that were not in `seen`.
static jint count_interface_fields(const struct seeding *seeding, uint32_t node, struct interfaces *seen)
{
    const struct walk *walk = seeding->walk;
    jint count = 0, fields = 0;
    jclass *direct = NULL;
    JVMTI(walk->tags, GetImplementedInterfaces, seeding->classes[node - 1], &count, &direct);
    for (jint i = 0; i < count; i++) {
        uint32_t interface = take_class(walk, direct[i]);
        size_t place = 0;
        while (place < seen->count && seen->nodes[place] != interface)
            place++;
        if (!interface || place < seen->count || place == INTERFACES_MAX)
            continue;
        seen->nodes[seen->count++] = interface;
        fields += walk->classes[interface].field_count + count_interface_fields(seeding, interface, seen);
    }
    jvmti_free(walk->tags, direct);
    return fields;
}

static uint32_t super_of(const struct seeding *seeding, uint32_t node)
{
    return take_class(seeding->walk, JNI(seeding->jni, GetSuperclass, seeding->classes[node - 1]));
}

static bool inherits(const struct seeding *seeding, jclass class, jclass ancestor)
{
    return ancestor && JNI(seeding->jni, IsAssignableFrom, class, ancestor);
}

// JVMTI numbers the fields of all of a class's interfaces first, and then those from Object down.
static void number_fields(const struct seeding *seeding, uint32_t node)
{
    struct walked_class *classes = seeding->walk->classes;
    struct interfaces seen;
    seen.count = 0;
    jint before = 0, inherited = 0;
    for (uint32_t at = node; at; at = super_of(seeding, at)) {
        before += count_interface_fields(seeding, at, &seen);
        inherited += at == node ? 0 : classes[at].field_count;
    }
    classes[node].first_field = before + inherited;
    jclass class = seeding->classes[node - 1];
    // `referent` is the first field of Reference, whose superclass has none.
    bool weak = inherits(seeding, class, seeding->reference_class) &&
                !inherits(seeding, class, seeding->soft_class) &&
                !inherits(seeding, class, seeding->final_class);
    classes[node].weak_field = weak ? before : -1;
}

struct field_info {
    char *name, *signature;
    bool is_static, is_reference;
};

static struct field_info field_info_read(jvmtiEnv *env, jclass class, jfieldID field)
{
    struct field_info info = {0};
    jint modifiers = 0;
    JVMTI(env, GetFieldName, class, field, &info.name, &info.signature, NULL);
    JVMTI(env, GetFieldModifiers, class, field, &modifiers);
    info.is_static = modifiers & JDWP_STATIC;
    info.is_reference = info.signature && value_is_object(*info.signature);
    return info;
}

static void field_info_deinit(jvmtiEnv *env, struct field_info *info)
{
    jvmti_free(env, info->name);
    jvmti_free(env, info->signature);
}

// The record is put together in `record`, because the nodes that it leads to are logged meanwhile.
static void describe_fields(const struct seeding *seeding, jclass class, struct packet *record)
{
    struct walk *walk = seeding->walk;
    jint count = 0;
    jfieldID *fields = NULL;
    JVMTI(walk->tags, GetClassFields, class, &count, &fields);
    packet_put_varint(record, (uint64_t)count);
    for (jint i = 0; i < count; i++) {
        struct field_info info = field_info_read(walk->tags, class, fields[i]);
        packet_put_text(record, info.is_reference ? info.name : NULL);
        packet_put_text(record, info.is_reference && info.is_static ? info.signature : NULL);
        packet_put_varint(record, info.is_static);
        if (info.is_static && info.is_reference)
            packet_put_varint(record,
                              seed_object(walk, JNI(seeding->jni, GetStaticObjectField, class, fields[i])));
        field_info_deinit(walk->tags, &info);
    }
    jvmti_free(walk->tags, fields);
}

static void log_class(const struct seeding *seeding, uint32_t node)
{
    struct walk *walk = seeding->walk;
    jclass class = seeding->classes[node - 1];
    scoped_packet struct packet record = {0};
    jlong bytes = 0;
    char *signature = NULL;
    jobject loader = NULL;
    JVMTI(walk->tags, GetObjectSize, class, &bytes);
    JVMTI(walk->tags, GetClassSignature, class, &signature, NULL);
    JVMTI(walk->tags, GetClassLoader, class, &loader);
    packet_put_varint(&record, id_of(walk->session, class));
    packet_put_varint(&record, (uint64_t)bytes);
    packet_put_text(&record, signature);
    jvmti_free(walk->tags, signature);
    packet_put_varint(&record, super_of(seeding, node));
    packet_put_varint(&record, seed_object(walk, loader));
    packet_put_varint(&record, (uint64_t)walk->classes[node].first_field);
    describe_fields(seeding, class, &record);
    log_record(walk, RECORD_CLASS, node);
    packet_put_bytes(walk->log, record.bytes, record.size);
    walk->log->bad |= record.bad;
}

// These hold, among other things, the values of each ClassValue.
static void log_class_fields(const struct seeding *seeding)
{
    struct walk *walk = seeding->walk;
    jint count = 0;
    jfieldID *fields = NULL;
    JVMTI(walk->tags, GetClassFields, seeding->class_class, &count, &fields);
    for (jint i = 0; i < count; i++) {
        struct field_info info = field_info_read(walk->tags, seeding->class_class, fields[i]);
        for (uint32_t node = 1; info.is_reference && !info.is_static && node <= walk->class_count; node++) {
            uint32_t value =
                seed_object(walk, JNI(seeding->jni, GetObjectField, seeding->classes[node - 1], fields[i]));
            if (!value)
                continue;
            log_record(walk, RECORD_CLASS_FIELD, (uint64_t)i);
            packet_put_varint(walk->log, node);
            packet_put_varint(walk->log, value);
        }
        field_info_deinit(walk->tags, &info);
    }
    jvmti_free(walk->tags, fields);
}

static void log_thread(struct walk *walk, jthread thread)
{
    JNIEnv *jni = walk->session->jni;
    jvmtiThreadInfo info = {0};
    JVMTI(walk->tags, GetThreadInfo, thread, &info);
    uint64_t id = id_of(walk->session, thread);
    uint32_t node = seed_object(walk, thread);
    log_record(walk, RECORD_THREAD, node);
    packet_put_varint(walk->log, id);
    packet_put_text(walk->log, info.name);
    jvmti_free(walk->tags, info.name);
    JNI(jni, DeleteLocalRef, info.thread_group);
    JNI(jni, DeleteLocalRef, info.context_class_loader);
}

static void log_threads(struct walk *walk)
{
    jint count = 0;
    jthread own = NULL, *threads = NULL;
    JVMTI(walk->tags, GetAllThreads, &count, &threads);
    for (jint i = 0; i < count; i++)
        log_thread(walk, threads[i]);
    jvmti_free(walk->tags, threads);
    JVMTI(walk->tags, GetCurrentThread, &own);
    walk->own_thread = seed_object(walk, own);
}

jvmtiError seeds_add(struct walk *walk)
{
    struct seeding seeding = {.walk = walk, .jni = walk->session->jni};
    jint count = 0;
    jvmtiError status = JVMTI(walk->tags, GetLoadedClasses, &count, &seeding.classes);
    if (!status && !(walk->classes = calloc((size_t)count + 1, sizeof *walk->classes)))
        status = JVMTI_ERROR_OUT_OF_MEMORY;
    walk->newest = walk->class_count = status ? 0 : (uint32_t)count;
    packet_put_varint(walk->log, walk->class_count);
    for (uint32_t node = 1; node <= walk->class_count; node++)
        inspect_class(&seeding, node);
    if (!status && (!seeding.class_class || !seeding.reference_class))
        status = JVMTI_ERROR_INTERNAL;
    if (!status) {
        walk->classes[0].weak_field = -1;
        for (uint32_t node = 1; node <= walk->class_count; node++) {
            number_fields(&seeding, node);
            log_class(&seeding, node);
        }
        log_class_fields(&seeding);
        log_threads(walk);
    }
    jvmti_free(walk->tags, seeding.classes);
    return status;
}
