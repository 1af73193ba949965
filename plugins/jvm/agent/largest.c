// The largest instances of a class. An object is tagged, with its size, only if it is among the largest so
// far.
#include "jvm/agent/agent.h"

#include <stdlib.h>

#define WANTED_MAX 16384
// A tag cannot be taken back during a walk. Where sizes keep rising, the walk starts over from the least size
// that still counts.
#define TAGS_MAX (8 * WANTED_MAX)

struct ranking {
    jlong *sizes; // a binary heap of `wanted`, the least first; 0 is a free place
    size_t wanted, tags;
    jlong floor;
};

static void replace_least(struct ranking *ranking, jlong size)
{
    jlong *sizes = ranking->sizes;
    size_t place = 0;
    for (size_t child; (child = 2 * place + 1) < ranking->wanted; place = child) {
        child += child + 1 < ranking->wanted && sizes[child + 1] < sizes[child];
        if (sizes[child] >= size)
            break;
        sizes[place] = sizes[child];
    }
    sizes[place] = size;
}

static jint JNICALL rank_instance(jvmtiHeapReferenceKind kind, const jvmtiHeapReferenceInfo *info,
                                  jlong class_tag, jlong referrer_class_tag, jlong size, jlong *tag,
                                  jlong *referrer_tag, jint length, void *context)
{
    (void)kind, (void)info, (void)class_tag, (void)referrer_class_tag, (void)referrer_tag, (void)length;
    struct ranking *ranking = context;
    if (size < ranking->floor || size <= ranking->sizes[0])
        return JVMTI_VISIT_OBJECTS;
    replace_least(ranking, *tag = size);
    return ++ranking->tags < TAGS_MAX ? JVMTI_VISIT_OBJECTS : JVMTI_VISIT_ABORT;
}

static int compare_sizes(const void *left, const void *right)
{
    return (*(const jlong *)left < *(const jlong *)right) - (*(const jlong *)left > *(const jlong *)right);
}

// Moves the distinct sizes to the front, and counts them.
static jint distinct_sizes(struct ranking *ranking)
{
    jint count = 0;
    qsort(ranking->sizes, ranking->wanted, sizeof *ranking->sizes, compare_sizes);
    for (size_t i = 0; i < ranking->wanted && ranking->sizes[i]; i++)
        if (!count || ranking->sizes[i] != ranking->sizes[count - 1])
            ranking->sizes[count++] = ranking->sizes[i];
    return count;
}

static jvmtiError rank(struct session *session, jclass class, struct ranking *ranking)
{
    jvmtiHeapCallbacks callbacks = {.heap_reference_callback = rank_instance};
    jvmtiEnv *walk = tags_create(session->vm);
    if (!walk)
        return JVMTI_ERROR_OUT_OF_MEMORY;
    ranking->floor = ranking->sizes[0];
    ranking->tags = 0;
    for (size_t i = 0; i < ranking->wanted; i++)
        ranking->sizes[i] = 0;
    jvmtiError status =
        JVMTI(walk, FollowReferences, JVMTI_HEAP_FILTER_TAGGED, class, NULL, &callbacks, ranking);
    if (!status && ranking->tags < TAGS_MAX)
        status = put_tagged(session, walk, ranking->sizes, distinct_sizes(ranking));
    (*walk)->DisposeEnvironment(walk);
    return status;
}

jvmtiError serve_largest(struct session *session)
{
    jclass class = get_class(session);
    struct ranking ranking = {.wanted = packet_get(&session->request, 4)};
    if (!class || !ranking.wanted || ranking.wanted > WANTED_MAX)
        return class ? JVMTI_ERROR_ILLEGAL_ARGUMENT : JVMTI_ERROR_INVALID_CLASS;
    if (!(ranking.sizes = calloc(ranking.wanted, sizeof *ranking.sizes)))
        return JVMTI_ERROR_OUT_OF_MEMORY;
    jvmtiError status;
    do
        status = rank(session, class, &ranking);
    while (!status && ranking.tags >= TAGS_MAX);
    free(ranking.sizes);
    return status;
}
