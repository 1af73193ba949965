// The numbers by which the inspector knows objects.
#include "jvm/agent/agent.h"

#include <stdlib.h>

#define IDS_MAX (1U << 21)

static bool make_room(struct session *session)
{
    if (session->count < session->capacity)
        return true;
    size_t capacity = session->capacity ? 2 * session->capacity : 1024;
    jweak *larger = capacity > IDS_MAX ? NULL : realloc(session->objects, capacity * sizeof *larger);
    if (larger) {
        session->objects = larger;
        session->capacity = capacity;
    }
    return larger != NULL;
}

uint64_t id_of(struct session *session, jobject object)
{
    jlong id = 0;
    if (!object || (JVMTI(session->tags, GetTag, object, &id) == JVMTI_ERROR_NONE && id))
        return (uint64_t)id;
    jweak weak = make_room(session) ? JNI(session->jni, NewWeakGlobalRef, object) : NULL;
    if (!weak) {
        session->reply.bad = true;
        return 0;
    }
    session->objects[session->count++] = weak;
    JVMTI(session->tags, SetTag, object, (jlong)session->count);
    return session->count;
}

uint64_t id_take(struct session *session, jobject object)
{
    uint64_t id = id_of(session, object);
    JNI(session->jni, DeleteLocalRef, object);
    return id;
}

jobject id_object(struct session *session, uint64_t id)
{
    return id && id <= session->count ? JNI(session->jni, NewLocalRef, session->objects[id - 1]) : NULL;
}

jobject get_object(struct session *session)
{
    return id_object(session, packet_get(&session->request, 8));
}

jclass get_class(struct session *session)
{
    jobject object = get_object(session);
    jint status = 0;
    return object && JVMTI(session->tags, GetClassStatus, object, &status) == JVMTI_ERROR_NONE ? object
                                                                                               : NULL;
}

void ids_deinit(struct session *session)
{
    while (session->count)
        JNI(session->jni, DeleteWeakGlobalRef, session->objects[--session->count]);
    free(session->objects);
    (*session->tags)->DisposeEnvironment(session->tags);
}
