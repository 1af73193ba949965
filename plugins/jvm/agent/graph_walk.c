// The walk writes to a log in memory and never to the socket, so that the stop does not depend on how fast
// the inspector reads.
//
// Tags cost time and memory. When either runs short, only objects near a root still get one, and the rest are
// summed by class. HotSpot walks depth first from a stack, so an object without a tag was reached through the
// last one visited that has a tag, provided that no tagged object is pushed after an untagged one.
#include "jvm/agent/graph.h"

#include <stdlib.h>
#include <string.h>

#define REFERENCES_A_CHECK 1024
#define COARSE_DEPTH_MAX 5
#define COARSE_LENGTH_MAX 64         // of an array whose elements still get tags
#define LARGE_ARRAY_BYTES 2048       // a visit does not tell an array's size, so from here on its tag does
#define HUGE_ARRAY_BYTES (128 << 10) // the same once the tags for that are spent
#define READ_BYTES_MAX (4 << 20)

static void worsen(struct walk *walk, enum walk_outcome outcome, bool short_of_memory)
{
    outcome = walk->spare_tags || walk->outcome != OUTCOME_EXACT ? outcome : OUTCOME_CUT;
    if (outcome > walk->outcome) {
        walk->outcome = outcome;
        walk->short_of_memory = short_of_memory;
    }
}

static bool may_go_on(struct walk *walk)
{
    if (walk->references++ % REFERENCES_A_CHECK == 0) {
        uint64_t now = now_ns(CLOCK_MONOTONIC);
        walk->began_ns = walk->began_ns ?: now;
        if (now - walk->began_ns > walk->exact_ns)
            worsen(walk, OUTCOME_COARSE, false);
        if (now - walk->began_ns > walk->limit_ns)
            worsen(walk, OUTCOME_CUT, false);
        if (walk->log->size > walk->log_bytes_max - walk->log_bytes_max / 4)
            worsen(walk, OUTCOME_COARSE, true);
        if (walk->log->size > walk->log_bytes_max || walk->log->bad)
            worsen(walk, OUTCOME_CUT, true);
    }
    return walk->outcome != OUTCOME_CUT;
}

static bool take_tag(struct walk *walk, bool near_root)
{
    if (walk->newest >= walk->exact_tags)
        worsen(walk, OUTCOME_COARSE, true);
    if (walk->outcome == OUTCOME_EXACT)
        return true;
    if (!near_root || !walk->spare_tags)
        return false;
    walk->spare_tags--;
    return true;
}

static void add_bulk(struct walk *walk, uint32_t class, jlong bytes)
{
    struct walked_class *walked = &walk->classes[class];
    if (!walked->bulk_count++) {
        walked->next_bulk = walk->first_bulk;
        walk->first_bulk = class + 1;
    }
    walked->bulk_bytes += (uint64_t)bytes;
}

static void log_bulk(struct walk *walk)
{
    while (walk->first_bulk) {
        struct walked_class *walked = &walk->classes[walk->first_bulk - 1];
        log_record(walk, RECORD_BULK, walk->first_bulk - 1);
        packet_put_varint(walk->log, walked->bulk_count);
        packet_put_varint(walk->log, walked->bulk_bytes);
        walked->bulk_count = walked->bulk_bytes = 0;
        walk->first_bulk = walked->next_bulk;
    }
}

// The number of the frame, plus 1. Threads of one pool share most of theirs.
static uint32_t number_frame(struct walk *walk, jvmtiFrameInfo frame)
{
    uint32_t *cached =
        &walk->frame_cache[((uintptr_t)frame.method / 8 * 31 + (uint64_t)frame.location) % FRAME_CACHE_SLOTS];
    if (!*cached || memcmp(walk->frames.bytes + (*cached - 1) * sizeof frame, &frame, sizeof frame) != 0) {
        packet_put_bytes(&walk->frames, &frame, sizeof frame);
        *cached = (uint32_t)(walk->frames.size / sizeof frame);
    }
    return *cached;
}

static void log_root(struct walk *walk, jvmtiHeapReferenceKind kind, const jvmtiHeapReferenceInfo *info,
                     uint32_t node)
{
    struct root root = root_of(kind, info);
    if (root.kind == EDGE_JNI_LOCAL && tag_node(root.thread_tag) == walk->own_thread)
        return;
    log_record(walk, RECORD_ROOT, root.kind);
    packet_put_varint(walk->log, node);
    packet_put_varint(walk->log, tag_node(root.thread_tag));
    packet_put_varint(walk->log, root.frame.method ? number_frame(walk, root.frame) : 0);
}

static void log_edge(struct walk *walk, jvmtiHeapReferenceKind kind, const jvmtiHeapReferenceInfo *info,
                     uint32_t node)
{
    if (kind == JVMTI_HEAP_REFERENCE_FIELD)
        log_record(walk, RECORD_FIELD, (uint32_t)info->field.index);
    else if (kind == JVMTI_HEAP_REFERENCE_STATIC_FIELD)
        log_record(walk, RECORD_STATIC, (uint32_t)info->field.index);
    else if (kind == JVMTI_HEAP_REFERENCE_ARRAY_ELEMENT)
        log_record(walk, RECORD_ELEMENT, (uint32_t)info->array.index);
    else
        log_record(walk, RECORD_OTHER, 0);
    packet_put_varint(walk->log, walk->newest - node);
}

// The objects that are summed under one node mostly point to the same few others, and so do the elements of a
// large array.
static bool is_repeated(struct walk *walk, uint32_t node)
{
    uint64_t edge = (uint64_t)walk->visited << 32 | node,
             *cached = &walk->edge_cache[node % EDGE_CACHE_SLOTS];
    bool repeated = *cached == edge;
    *cached = edge;
    return repeated;
}

// For an object that gets no node.
static jint pass_over(struct walk *walk, jlong class_tag, jlong size, jlong *tag)
{
    struct walked_class *walked = &walk->classes[walk_class(walk, class_tag)];
    walk->declined = true;
    if (walked->is_primitive_array || size < (walk->array_tags ? LARGE_ARRAY_BYTES : HUGE_ARRAY_BYTES)) {
        walked->last_bytes = size;
    } else if (!*tag) {
        *tag = -size;
        walk->array_tags -= walk->array_tags > 0;
    }
    return JVMTI_VISIT_OBJECTS;
}

// From JDK 21 the frames of a virtual thread are reported as roots in the middle of the walk.
static jint note_root(struct walk *walk, jvmtiHeapReferenceKind kind, const jvmtiHeapReferenceInfo *info,
                      jlong class_tag, jlong size, jlong *tag)
{
    bool is_new = !tag_node(*tag);
    if (is_new && walk->visited && !take_tag(walk, false))
        return pass_over(walk, class_tag, size, tag);
    if (is_new)
        *tag = walk_add_node(walk, class_tag, size, 0);
    log_root(walk, kind, info, tag_node(*tag));
    return is_new || !walk->visited ? JVMTI_VISIT_OBJECTS : 0;
}

// Each visit to an instance or an array begins with the reference to its class.
static void note_visit(struct walk *walk, jvmtiHeapReferenceKind kind, jlong tag, uint32_t class)
{
    if (tag > 0 && tag_node(tag) != walk->visited) {
        log_bulk(walk);
        log_record(walk, RECORD_VISIT, walk->visited = tag_node(tag));
        size_t place = walk->visited - walk->class_count - 1;
        walk->depth = place < walk->depths.size ? walk->depths.bytes[place] : 0;
        walk->declined = false;
    } else if (tag <= 0 && kind == JVMTI_HEAP_REFERENCE_CLASS && !walk->classes[class].is_primitive_array) {
        add_bulk(walk, class, tag ? -tag : walk->classes[class].last_bytes);
    }
}

static jint JNICALL note_reference(jvmtiHeapReferenceKind kind, const jvmtiHeapReferenceInfo *info,
                                   jlong class_tag, jlong referrer_class_tag, jlong size, jlong *tag,
                                   jlong *referrer_tag, jint length, void *context)
{
    (void)length;
    struct walk *walk = context;
    if (!may_go_on(walk))
        return JVMTI_VISIT_ABORT;
    if (!referrer_tag)
        return note_root(walk, kind, info, class_tag, size, tag);
    uint32_t referrer_class = walk_class(walk, referrer_class_tag);
    note_visit(walk, kind, *referrer_tag, referrer_class);
    bool from_node = *referrer_tag > 0;
    bool weak =
        kind == JVMTI_HEAP_REFERENCE_FIELD && info->field.index == walk->classes[referrer_class].weak_field;
    if (kind == JVMTI_HEAP_REFERENCE_CLASS || (weak && !from_node))
        return 0;
    if (*tag > 0) {
        if ((from_node && kind != JVMTI_HEAP_REFERENCE_ARRAY_ELEMENT) || walk->outcome == OUTCOME_EXACT ||
            !is_repeated(walk, tag_node(*tag)))
            log_edge(walk, from_node ? kind : JVMTI_HEAP_REFERENCE_OTHER, info, tag_node(*tag));
        return 0;
    }
    unsigned depth = walk->depth + 1U;
    bool near_root = depth <= COARSE_DEPTH_MAX && !weak &&
                     (kind != JVMTI_HEAP_REFERENCE_ARRAY_ELEMENT || info->array.index < COARSE_LENGTH_MAX);
    if (!from_node || walk->declined || !take_tag(walk, near_root))
        return weak ? 0 : pass_over(walk, class_tag, size, tag);
    *tag = walk_add_node(walk, class_tag, size, (uint8_t)(depth < UINT8_MAX ? depth : UINT8_MAX));
    log_edge(walk, kind, info, walk->newest);
    return JVMTI_VISIT_OBJECTS;
}

static jint JNICALL note_primitive_array(jlong class_tag, jlong size, jlong *tag, jint length,
                                         jvmtiPrimitiveType type, const void *elements, void *context)
{
    (void)length, (void)type, (void)elements;
    if (*tag <= 0)
        add_bulk(context, walk_class(context, class_tag), size);
    return 0;
}

static void log_frames(struct walk *walk)
{
    for (size_t offset = 0; offset < walk->frames.size; offset += sizeof(jvmtiFrameInfo)) {
        jvmtiFrameInfo frame;
        memcpy(&frame, walk->frames.bytes + offset, sizeof frame);
        log_record(walk, RECORD_FRAME, 0);
        put_frame(walk->log, walk->tags, walk->session->jni, frame);
    }
}

static jvmtiError run_walk(struct walk *walk, jobject sought)
{
    static const jvmtiHeapCallbacks callbacks = {.heap_reference_callback = note_reference,
                                                 .array_primitive_value_callback = note_primitive_array};
    jvmtiError status = seeds_add(walk);
    if (status)
        return status;
    uint32_t sought_node = seed_object(walk, sought);
    walk->exact_tags += walk->newest;
    uint64_t began_ns = now_ns(CLOCK_MONOTONIC);
    status = JVMTI(walk->tags, FollowReferences, 0, NULL, NULL, &callbacks, walk);
    uint64_t stop_ns = now_ns(CLOCK_MONOTONIC) - began_ns;
    log_bulk(walk);
    log_frames(walk);
    struct packet *reply = &walk->session->reply;
    packet_put(reply, walk->outcome, 1);
    packet_put(reply, walk->short_of_memory, 1);
    packet_put(reply, stop_ns, 8);
    packet_put(reply, sought_node, 4);
    packet_put(reply, walk->log->size, 8);
    reply->bad |= walk->log->bad || walk->frames.bad;
    return status;
}

jvmtiError serve_graph_walk(struct session *session)
{
    graph_end(session);
    struct walk *walk = calloc(1, sizeof *walk);
    if (!walk || !(session->graph_tags = tags_create(session->vm))) {
        free(walk);
        return JVMTI_ERROR_OUT_OF_MEMORY;
    }
    jobject sought = get_object(session);
    walk->session = session;
    walk->tags = session->graph_tags;
    walk->log = &session->graph_log;
    walk->exact_tags = packet_get(&session->request, 4);
    walk->exact_ns = packet_get(&session->request, 4) * NS_A_MS;
    walk->array_tags = walk->spare_tags = packet_get(&session->request, 4);
    walk->limit_ns = packet_get(&session->request, 4) * NS_A_MS;
    walk->log_bytes_max = packet_get(&session->request, 8);
    jvmtiError status = run_walk(walk, sought);
    packet_deinit(&walk->frames);
    packet_deinit(&walk->depths);
    free(walk->classes);
    free(walk);
    return status;
}

jvmtiError serve_graph_read(struct session *session)
{
    struct packet *log = &session->graph_log;
    uint64_t offset = packet_get(&session->request, 8);
    if (offset >= log->size)
        return JVMTI_ERROR_ILLEGAL_ARGUMENT;
    size_t left = log->size - offset;
    packet_put_bytes(&session->reply, log->bytes + offset, left < READ_BYTES_MAX ? left : READ_BYTES_MAX);
    if (left <= READ_BYTES_MAX)
        packet_deinit(log);
    return JVMTI_ERROR_NONE;
}

void graph_end(struct session *session)
{
    if (!session->graph_tags)
        return;
    (*session->graph_tags)->DisposeEnvironment(session->graph_tags);
    session->graph_tags = NULL;
    packet_deinit(&session->graph_log);
    trims_start(&session->trims);
}
