// From nodes of the graph to ids. To find objects by their tags, the VM compares every tag with every one
// that is asked for, and no collection can begin meanwhile. So wherever it can, this follows the references
// by which the walk came, and uses the tag only to check that it has arrived at the same object.
#include "jvm/agent/graph.h"

#include <stdlib.h>

#define STEP_BYTES 26
#define TAGS_A_SEARCH 128

struct step {
    jlong tag;
    bool wanted;
    enum step_kind kind;
    uint64_t parent_id, where, id;
    uint32_t parent_step;
};

static void search_batch(struct session *session, struct step **steps, jint count)
{
    jlong tags[TAGS_A_SEARCH], *found_tags = NULL;
    jobject *found = NULL;
    jint found_count = 0;
    for (jint i = 0; i < count; i++)
        tags[i] = steps[i]->tag;
    JVMTI(session->graph_tags, GetObjectsWithTags, count, tags, &found_count, &found, &found_tags);
    for (jint i = 0; i < found_count; i++) {
        uint64_t id = id_take(session, found[i]);
        for (jint which = 0; which < count; which++)
            steps[which]->id = tags[which] == found_tags[i] ? id : steps[which]->id;
    }
    jvmti_free(session->graph_tags, found);
    jvmti_free(session->graph_tags, found_tags);
}

// Either the steps that have no parent, or the wanted ones that their parents did not lead to.
static void search_tags(struct session *session, struct step *steps, size_t count, bool orphans)
{
    struct step *batch[TAGS_A_SEARCH];
    jint size = 0;
    for (struct step *step = steps; step < steps + count; step++) {
        if (orphans ? step->kind == STEP_BY_TAG : step->kind != STEP_BY_TAG && step->wanted && !step->id)
            batch[size++] = step;
        if (size == TAGS_A_SEARCH || (size && step == steps + count - 1)) {
            search_batch(session, batch, size);
            size = 0;
        }
    }
}

static void follow(struct session *session, struct step *step, uint64_t parent_id)
{
    jobject parent = id_object(session, parent_id);
    jobject object =
        (step->kind == STEP_BY_FIELD ? field_follow : element_follow)(session, parent, step->where);
    jlong tag = 0;
    if (JVMTI(session->graph_tags, GetTag, object, &tag) == JVMTI_ERROR_NONE && tag == step->tag)
        step->id = id_of(session, object);
    JNI(session->jni, DeleteLocalRef, object);
    JNI(session->jni, DeleteLocalRef, parent);
}

jvmtiError serve_graph_ids(struct session *session)
{
    struct packet *request = &session->request;
    size_t count = packet_get_count(request, STEP_BYTES);
    struct step *steps = session->graph_tags ? calloc(count + 1, sizeof *steps) : NULL;
    if (!steps)
        return session->graph_tags ? JVMTI_ERROR_OUT_OF_MEMORY : JVMTI_ERROR_ILLEGAL_ARGUMENT;
    for (struct step *step = steps; step < steps + count; step++) {
        step->tag = (jlong)packet_get(request, 4);
        step->wanted = packet_get(request, 1);
        step->kind = packet_get(request, 1);
        step->parent_id = packet_get(request, 8);
        step->parent_step = packet_get(request, 4);
        step->where = packet_get(request, 8);
    }
    search_tags(session, steps, count, true);
    for (size_t i = 0; i < count; i++)
        if (steps[i].kind != STEP_BY_TAG)
            follow(session, &steps[i], steps[i].parent_id ?: steps[steps[i].parent_step % count].id);
    search_tags(session, steps, count, false);
    for (size_t i = 0; i < count; i++)
        packet_put(&session->reply, steps[i].id, 8);
    free(steps);
    return JVMTI_ERROR_NONE;
}
