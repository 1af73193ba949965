// Instances and referrers. Each walk tags only what it reports, in an environment of its own, so that its
// memory follows the answer and not the heap.
#include "jvm/agent/agent.h"

#include <stdlib.h>

#define EDGES_MAX 65536
#define ROOTS_MAX 256 // beyond the limit, so that many referrers cannot hide a root

static jint JNICALL tag_instance(jvmtiHeapReferenceKind kind, const jvmtiHeapReferenceInfo *info,
                                 jlong class_tag, jlong referrer_class_tag, jlong size, jlong *tag,
                                 jlong *referrer_tag, jint length, void *context)
{
    (void)kind, (void)info, (void)class_tag, (void)referrer_class_tag, (void)size, (void)referrer_tag,
        (void)length;
    uint64_t *wanted = context;
    *tag = 1;
    return --*wanted ? JVMTI_VISIT_OBJECTS : JVMTI_VISIT_ABORT;
}

jvmtiError put_tagged(struct session *session, jvmtiEnv *walk, const jlong *tags, jint tag_count)
{
    jint count = 0;
    jobject *found = NULL;
    jvmtiError status = JVMTI(walk, GetObjectsWithTags, tag_count, tags, &count, &found, NULL);
    packet_put(&session->reply, (uint32_t)count, 4);
    for (jint i = 0; i < count; i++) {
        packet_put(&session->reply, 'L', 1);
        packet_put(&session->reply, id_take(session, found[i]), 8);
    }
    jvmti_free(walk, found);
    return status;
}

jvmtiError serve_instances(struct session *session)
{
    jclass class = get_class(session);
    uint64_t wanted = packet_get(&session->request, 4);
    jvmtiEnv *walk = class ? tags_create(session->vm) : NULL;
    if (!walk)
        return class ? JVMTI_ERROR_OUT_OF_MEMORY : JVMTI_ERROR_INVALID_CLASS;
    jvmtiHeapCallbacks callbacks = {.heap_reference_callback = tag_instance};
    jvmtiError status =
        JVMTI(walk, FollowReferences, JVMTI_HEAP_FILTER_TAGGED, class, NULL, &callbacks, &wanted)
            ?: put_tagged(session, walk, &(jlong){1}, 1);
    (*walk)->DisposeEnvironment(walk);
    return status;
}

struct edge {
    jlong referent, referrer; // tags
    enum edge_kind kind;
    jint index;
    jvmtiFrameInfo frame;
};

// The objects in question have the tags 1 to `referents`; threads and referrers get the ones that follow.
struct search {
    jvmtiEnv *walk;
    jlong referents, last_tag;
    struct edge *edges;
    size_t count, limit, roots;
};

struct root root_of(jvmtiHeapReferenceKind kind, const jvmtiHeapReferenceInfo *info)
{
    switch (kind) {
    case JVMTI_HEAP_REFERENCE_STACK_LOCAL:
        return (struct root){.kind = EDGE_STACK,
                             .thread_tag = info->stack_local.thread_tag,
                             .frame = {info->stack_local.method, info->stack_local.location}};
    case JVMTI_HEAP_REFERENCE_JNI_LOCAL:
        return (struct root){.kind = EDGE_JNI_LOCAL, .thread_tag = info->jni_local.thread_tag};
    default:
        return (struct root){.kind = kind == JVMTI_HEAP_REFERENCE_JNI_GLOBAL ? EDGE_JNI_GLOBAL : EDGE_VM};
    }
}

static jint JNICALL note_edge(jvmtiHeapReferenceKind kind, const jvmtiHeapReferenceInfo *info,
                              jlong class_tag, jlong referrer_class_tag, jlong size, jlong *tag,
                              jlong *referrer_tag, jint length, void *context)
{
    (void)class_tag, (void)referrer_class_tag, (void)size, (void)length;
    struct search *search = context;
    bool full = referrer_tag ? search->count - search->roots >= search->limit : search->roots >= ROOTS_MAX;
    if (*tag > search->referents || full)
        return JVMTI_VISIT_OBJECTS;
    struct edge *edge = &search->edges[search->count++];
    if (!referrer_tag) {
        struct root root = root_of(kind, info);
        *edge = (struct edge){.kind = root.kind, .referrer = root.thread_tag, .frame = root.frame};
        search->roots++;
    } else {
        bool element = kind == JVMTI_HEAP_REFERENCE_ARRAY_ELEMENT;
        *referrer_tag = *referrer_tag ?: ++search->last_tag;
        *edge = (struct edge){.kind = element ? EDGE_ELEMENT : EDGE_FIELD,
                              .referrer = *referrer_tag,
                              .index = element ? info->array.index : 0};
    }
    edge->referent = *tag;
    return JVMTI_VISIT_OBJECTS;
}

// Also deletes the local reference to `object`, which the walk would take for a root.
static void tag_next(struct session *session, struct search *search, jobject object)
{
    jlong tag = 0;
    search->last_tag++;
    if (JVMTI(search->walk, GetTag, object, &tag) == JVMTI_ERROR_NONE && !tag)
        JVMTI(search->walk, SetTag, object, search->last_tag);
    JNI(session->jni, DeleteLocalRef, object);
}

static void tag_starts(struct session *session, struct search *search)
{
    while (search->last_tag < search->referents)
        tag_next(session, search, get_object(session));
    jint count = 0;
    jthread *threads = NULL;
    JVMTI(search->walk, GetAllThreads, &count, &threads);
    for (jint i = 0; i < count; i++)
        tag_next(session, search, threads[i]);
    jvmti_free(search->walk, threads);
}

// Fills `ids`, by tag, for the referrers.
static jvmtiError identify(struct session *session, const struct search *search, uint64_t *ids)
{
    jlong *wanted = calloc(search->count + 1, sizeof *wanted), *tags = NULL;
    jint asked = 0, count = 0;
    jobject *objects = NULL;
    if (!wanted)
        return JVMTI_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; i < search->count; i++)
        if (search->edges[i].referrer)
            wanted[asked++] = search->edges[i].referrer;
    jvmtiError status = JVMTI(search->walk, GetObjectsWithTags, asked, wanted, &count, &objects, &tags);
    for (jint i = 0; i < count; i++)
        ids[tags[i]] = id_take(session, objects[i]);
    jvmti_free(search->walk, objects);
    jvmti_free(search->walk, tags);
    free(wanted);
    return status;
}

static jvmtiError put_edges(struct session *session, const struct search *search)
{
    uint64_t *ids = calloc((size_t)search->last_tag + 1, sizeof *ids);
    jvmtiError status = ids ? identify(session, search, ids) : JVMTI_ERROR_OUT_OF_MEMORY;
    packet_put(&session->reply, search->count, 4);
    for (size_t i = 0; !status && i < search->count; i++) {
        const struct edge *edge = &search->edges[i];
        packet_put(&session->reply, (uint64_t)edge->referent - 1, 4);
        packet_put(&session->reply, edge->kind, 1);
        packet_put(&session->reply, ids[edge->referrer], 8);
        packet_put(&session->reply, (uint32_t)edge->index, 4);
        if (edge->kind == EDGE_STACK)
            put_frame(&session->reply, search->walk, session->jni, edge->frame);
    }
    free(ids);
    return status;
}

jvmtiError serve_referrers(struct session *session)
{
    struct search search = {.limit = packet_get(&session->request, 4)};
    search.referents = (jlong)packet_get_count(&session->request, 8);
    if (search.limit > EDGES_MAX)
        return JVMTI_ERROR_ILLEGAL_ARGUMENT;
    jvmtiError status = JVMTI_ERROR_OUT_OF_MEMORY;
    search.edges = calloc(search.limit + ROOTS_MAX, sizeof *search.edges);
    if (search.edges && (search.walk = tags_create(session->vm))) {
        jvmtiHeapCallbacks callbacks = {.heap_reference_callback = note_edge};
        tag_starts(session, &search);
        status =
            JVMTI(search.walk, FollowReferences, JVMTI_HEAP_FILTER_UNTAGGED, NULL, NULL, &callbacks, &search)
                ?: put_edges(session, &search);
        (*search.walk)->DisposeEnvironment(search.walk);
    }
    free(search.edges);
    return status;
}
