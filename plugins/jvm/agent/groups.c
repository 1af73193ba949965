// Counts objects by what one of their fields points to, as a Ruby object's points to its Ruby class.
// Only classes and groups are tagged, never the members.
#include "jvm/agent/agent.h"

#include <stdlib.h>

// The references to one group from one field of one class.
struct tally {
    struct tally *next;
    size_t class;
    jint field;
    uint64_t count;
};

// A class or a group, by tag - 1. The classes come first.
struct tagged {
    uint64_t id;
    bool of_members;
    jint first_field; // the first that points to a group: a superclass's fields come before its subclasses'
    jlong instance_bytes;
    struct tally *tallies; // of a group
};

struct census {
    jvmtiEnv *walk;
    struct tagged *tagged;
    size_t classes, count;
    bool failed;
};

static void count_member(struct census *census, struct tagged *group, size_t class, jint field)
{
    struct tally *tally = group->tallies;
    while (tally && (tally->class != class || tally->field != field))
        tally = tally->next;
    if (!tally && (tally = malloc(sizeof *tally))) {
        *tally = (struct tally){.next = group->tallies, .class = class, .field = field};
        group->tallies = tally;
    }
    if (tally)
        tally->count++;
    census->failed |= !tally;
}

static jint JNICALL note_reference(jvmtiHeapReferenceKind kind, const jvmtiHeapReferenceInfo *info,
                                   jlong class_tag, jlong referrer_class_tag, jlong size, jlong *tag,
                                   jlong *referrer_tag, jint length, void *context)
{
    (void)referrer_tag, (void)length;
    struct census *census = context;
    if (class_tag)
        census->tagged[class_tag - 1].instance_bytes = size;
    if (kind != JVMTI_HEAP_REFERENCE_FIELD || (size_t)*tag <= census->classes || !referrer_class_tag)
        return JVMTI_VISIT_OBJECTS;
    struct tagged *class = &census->tagged[referrer_class_tag - 1];
    if (class->of_members && info->field.index <= class->first_field) {
        class->first_field = info->field.index;
        count_member(census, &census->tagged[*tag - 1], (size_t)referrer_class_tag - 1, info->field.index);
    }
    return JVMTI_VISIT_OBJECTS;
}

static jvmtiIterationControl JNICALL tag_group(jlong class_tag, jlong size, jlong *tag, void *context)
{
    (void)class_tag, (void)size, (void)context;
    *tag = 1;
    return JVMTI_ITERATION_CONTINUE;
}

static void tag_object(struct session *session, struct census *census, jobject object, bool of_members)
{
    JVMTI(census->walk, SetTag, object, (jlong)census->count + 1);
    census->tagged[census->count++] =
        (struct tagged){.id = id_take(session, object), .of_members = of_members, .first_field = INT32_MAX};
}

static jvmtiError tag_classes_and_groups(struct session *session, struct census *census, jclass members,
                                         jclass groups)
{
    jvmtiEnv *walk = census->walk;
    jint class_count = 0, group_count = 0;
    jobject *classes = NULL, *found = NULL;
    jvmtiError status = JVMTI(walk, IterateOverInstancesOfClass, groups, JVMTI_HEAP_OBJECT_EITHER, tag_group, NULL)
                            ?: JVMTI(walk, GetObjectsWithTags, 1, &(jlong){1}, &group_count, &found, NULL)
                            ?: JVMTI(walk, GetLoadedClasses, &class_count, &classes);
    census->classes = (size_t)class_count;
    if (!status && !(census->tagged = calloc(census->classes + (size_t)group_count, sizeof *census->tagged)))
        status = JVMTI_ERROR_OUT_OF_MEMORY;
    for (jint i = 0; !status && i < class_count; i++)
        tag_object(session, census, classes[i], JNI(session->jni, IsAssignableFrom, classes[i], members));
    for (jint i = 0; !status && i < group_count; i++)
        tag_object(session, census, found[i], false);
    jvmti_free(walk, classes);
    jvmti_free(walk, found);
    return status;
}

// Also frees the tallies.
static void put_rows(struct session *session, struct census *census)
{
    scoped_packet struct packet rows = {0};
    size_t count = 0;
    for (size_t i = census->classes; census->tagged && i < census->count; i++) {
        for (struct tally *tally = census->tagged[i].tallies, *next; tally; tally = next) {
            const struct tagged *class = &census->tagged[tally->class];
            if (tally->field == class->first_field) {
                packet_put(&rows, class->id, 8);
                packet_put(&rows, census->tagged[i].id, 8);
                packet_put(&rows, tally->count, 8);
                packet_put(&rows, tally->count * (uint64_t)(class->instance_bytes), 8);
                count++;
            }
            next = tally->next;
            free(tally);
        }
    }
    packet_put(&session->reply, count, 4);
    packet_put_bytes(&session->reply, rows.bytes, rows.size);
    session->reply.bad |= rows.bad || census->failed;
}

jvmtiError serve_groups(struct session *session)
{
    jclass members = get_class(session), groups = get_class(session);
    if (!members || !groups)
        return JVMTI_ERROR_INVALID_CLASS;
    struct census census = {.walk = tags_create(session->vm)};
    if (!census.walk)
        return JVMTI_ERROR_OUT_OF_MEMORY;
    jvmtiHeapCallbacks callbacks = {.heap_reference_callback = note_reference};
    jvmtiError status = tag_classes_and_groups(session, &census, members, groups)
                            ?: JVMTI(census.walk, FollowReferences, 0, NULL, NULL, &callbacks, &census);
    put_rows(session, &census);
    free(census.tagged);
    (*census.walk)->DisposeEnvironment(census.walk);
    return status;
}
