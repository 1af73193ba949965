// Classes, fields and arrays. JNI checks nothing, so each argument is checked here before JNI sees it.
#include "jvm/agent/agent.h"

#include <string.h>

#define TYPE_TAG_CLASS 1

static void put_signature(struct session *session, jclass class)
{
    char *signature = NULL;
    JVMTI(session->tags, GetClassSignature, class, &signature, NULL);
    packet_put_text(&session->reply, signature);
    jvmti_free(session->tags, signature);
}

static jvmtiError put_type(struct session *session, jclass class)
{
    packet_put(&session->reply, TYPE_TAG_CLASS, 1);
    packet_put(&session->reply, id_of(session, class), 8);
    return class ? JVMTI_ERROR_NONE : JVMTI_ERROR_INVALID_OBJECT;
}

jvmtiError serve_all_classes(struct session *session)
{
    jint count = 0;
    jclass *classes = NULL;
    jvmtiError status = JVMTI(session->tags, GetLoadedClasses, &count, &classes);
    packet_put(&session->reply, (uint32_t)count, 4);
    for (jint i = 0; i < count; i++) {
        put_type(session, classes[i]);
        put_signature(session, classes[i]);
        packet_put(&session->reply, 0, 4);
    }
    jvmti_free(session->tags, classes);
    return status;
}

jvmtiError serve_signature(struct session *session)
{
    jclass class = get_class(session);
    put_signature(session, class);
    return class ? JVMTI_ERROR_NONE : JVMTI_ERROR_INVALID_CLASS;
}

jvmtiError serve_superclass(struct session *session)
{
    jclass class = get_class(session);
    if (!class)
        return JVMTI_ERROR_INVALID_CLASS;
    packet_put(&session->reply, id_of(session, JNI(session->jni, GetSuperclass, class)), 8);
    return JVMTI_ERROR_NONE;
}

jvmtiError serve_class_of(struct session *session)
{
    jobject object = get_object(session);
    return put_type(session, object ? JNI(session->jni, GetObjectClass, object) : NULL);
}

jvmtiError serve_reflected_type(struct session *session)
{
    return put_type(session, get_class(session));
}

jvmtiError serve_size(struct session *session)
{
    jlong size = 0;
    jvmtiError status = JVMTI(session->tags, GetObjectSize, get_object(session), &size);
    packet_put(&session->reply, (uint64_t)size, 8);
    return status;
}

// A field's id is its class's id and its place there: unlike a jfieldID, that can be checked.
jvmtiError serve_fields(struct session *session)
{
    jclass class = get_class(session);
    jint count = 0;
    jfieldID *fields = NULL;
    jvmtiError status = JVMTI(session->tags, GetClassFields, class, &count, &fields);
    packet_put(&session->reply, (uint32_t)count, 4);
    for (jint i = 0; i < count; i++) {
        char *name = NULL, *signature = NULL;
        jint modifiers = 0;
        JVMTI(session->tags, GetFieldName, class, fields[i], &name, &signature, NULL);
        JVMTI(session->tags, GetFieldModifiers, class, fields[i], &modifiers);
        packet_put(&session->reply, id_of(session, class) << 32 | (uint32_t)i, 8);
        packet_put_text(&session->reply, name);
        packet_put_text(&session->reply, signature);
        packet_put(&session->reply, (uint32_t)modifiers, 4);
        jvmti_free(session->tags, name);
        jvmti_free(session->tags, signature);
    }
    jvmti_free(session->tags, fields);
    return status;
}

struct field {
    jclass class;
    jfieldID id;
    char letter;
    jint modifiers;
};

static bool find_field(struct session *session, uint64_t id, struct field *field)
{
    jint count = 0;
    jfieldID *fields = NULL;
    char *signature = NULL;
    *field = (struct field){.class = id_object(session, id >> 32)};
    JVMTI(session->tags, GetClassFields, field->class, &count, &fields);
    if ((uint32_t)id < (uint32_t)count) {
        field->id = fields[(uint32_t)id];
        JVMTI(session->tags, GetFieldModifiers, field->class, field->id, &field->modifiers);
        JVMTI(session->tags, GetFieldName, field->class, field->id, NULL, &signature, NULL);
    }
    if (signature)
        field->letter = *signature;
    jvmti_free(session->tags, signature);
    jvmti_free(session->tags, fields);
    return field->letter != '\0';
}

#define PRIMITIVES(each)                                                                              \
    each('Z', Boolean, z) each('B', Byte, b) each('C', Char, c) each('S', Short, s) each('I', Int, i) \
        each('J', Long, j) each('F', Float, f) each('D', Double, d)

// `object` is NULL for a static field.
static uint64_t field_bits(struct session *session, jobject object, const struct field *field)
{
#define READ(Type)                                                   \
    (object ? JNI(session->jni, Get##Type##Field, object, field->id) \
            : JNI(session->jni, GetStatic##Type##Field, field->class, field->id))
#define READ_FIELD(letter, Type, member) \
    case letter:                         \
        value.member = READ(Type);       \
        break;
    jvalue value = {.j = 0};
    switch (field->letter) {
        PRIMITIVES(READ_FIELD)
    default:
        return id_take(session, READ(Object));
    }
    return (uint64_t)value.j;
}

static jvmtiError put_values(struct session *session, jobject object)
{
    size_t count = packet_get_count(&session->request, 8);
    packet_put(&session->reply, count, 4);
    while (count--) {
        struct field field;
        if (!find_field(session, packet_get(&session->request, 8), &field) ||
            !(field.modifiers & JDWP_STATIC) != !!object ||
            (object && !JNI(session->jni, IsInstanceOf, object, field.class)))
            return JVMTI_ERROR_INVALID_FIELDID;
        packet_put(&session->reply, (uint8_t)field.letter, 1);
        packet_put(&session->reply, field_bits(session, object, &field), value_width(field.letter));
    }
    return JVMTI_ERROR_NONE;
}

jobject field_follow(struct session *session, jobject object, uint64_t id)
{
    struct field field;
    jobject value = NULL;
    if (find_field(session, id, &field) && value_is_object(field.letter)) {
        if (field.modifiers & JDWP_STATIC)
            value = JNI(session->jni, GetStaticObjectField, field.class, field.id);
        else if (object && JNI(session->jni, IsInstanceOf, object, field.class))
            value = JNI(session->jni, GetObjectField, object, field.id);
    }
    JNI(session->jni, DeleteLocalRef, field.class);
    return value;
}

jvmtiError serve_values(struct session *session)
{
    jobject object = get_object(session);
    return object ? put_values(session, object) : JVMTI_ERROR_INVALID_OBJECT;
}

jvmtiError serve_static_values(struct session *session)
{
    return get_class(session) ? put_values(session, NULL) : JVMTI_ERROR_INVALID_CLASS;
}

// The signature letter of the element type; 0 if `array` is not an array.
static char element_letter(struct session *session, jobject array)
{
    char *signature = NULL, letter = '\0';
    jclass class = array ? JNI(session->jni, GetObjectClass, array) : NULL;
    JVMTI(session->tags, GetClassSignature, class, &signature, NULL);
    JNI(session->jni, DeleteLocalRef, class);
    if (signature && *signature == '[')
        letter = signature[1];
    jvmti_free(session->tags, signature);
    return letter;
}

jobject element_follow(struct session *session, jobject array, uint64_t index)
{
    return value_is_object(element_letter(session, array)) &&
                   index < (uint64_t)JNI(session->jni, GetArrayLength, array)
               ? JNI(session->jni, GetObjectArrayElement, array, (jsize)index)
               : NULL;
}

jvmtiError serve_array_length(struct session *session)
{
    jarray array = get_object(session);
    if (!element_letter(session, array))
        return JVMTI_ERROR_INVALID_OBJECT;
    packet_put(&session->reply, (uint32_t)JNI(session->jni, GetArrayLength, array), 4);
    return JVMTI_ERROR_NONE;
}

static uint64_t element_bits(struct session *session, jarray array, char type, jsize index)
{
#define READ_ELEMENT(letter, Type, member)                                         \
    case letter:                                                                   \
        JNI(session->jni, Get##Type##ArrayRegion, array, index, 1, &value.member); \
        break;
    jvalue value = {.j = 0};
    switch (type) {
        PRIMITIVES(READ_ELEMENT)
    default:
        value.l = JNI(session->jni, GetObjectArrayElement, array, index);
    }
    if ((*session->jni)->ExceptionCheck(session->jni))
        return 0;
    return value_is_object(type) ? id_take(session, value.l) : (uint64_t)value.j;
}

jvmtiError serve_array_values(struct session *session)
{
    jarray array = get_object(session);
    uint64_t first = packet_get(&session->request, 4), count = packet_get(&session->request, 4);
    char letter = element_letter(session, array);
    if (!letter)
        return JVMTI_ERROR_INVALID_OBJECT;
    if (first + count > (uint64_t)JNI(session->jni, GetArrayLength, array))
        return JVMTI_ERROR_ILLEGAL_ARGUMENT;
    packet_put(&session->reply, (uint8_t)letter, 1);
    packet_put(&session->reply, count, 4);
    for (uint64_t i = first; i < first + count; i++) {
        if (value_is_object(letter))
            packet_put(&session->reply, 'L', 1);
        packet_put(&session->reply, element_bits(session, array, letter, (jsize)i), value_width(letter));
    }
    return JVMTI_ERROR_NONE;
}
