// The JVMTI agent. One thread serves one inspector; when that leaves or dies, the thread gives back all that
// it holds and ends. It runs no Java code and allocates no object but its thread's, and it never aborts.
#pragma once

#include "jvm/wire/packet.h"
#include "jvm/wire/protocol.h"

#include <jvmti.h>
#include <time.h>

#define JVMTI(env, function, ...) (*(env))->function(env, __VA_ARGS__)
#define JNI(jni, function, ...) (*(jni))->function(jni, __VA_ARGS__)

#define NS_A_MS 1000000

struct trims {
    unsigned left;
    uint64_t due_ns;
};

struct session {
    JavaVM *vm;
    JNIEnv *jni;
    jvmtiEnv *tags; // an object's tag here is its id
    jweak *objects; // by id - 1. Weak, so that looking at an object never keeps it
    size_t count, capacity;
    struct packet request, reply;
    jvmtiEnv *graph_tags; // from a walk for the graph until graph_end(); else NULL
    struct packet graph_log;
    struct trims trims;
};

// Reads `session->request` and writes `session->reply`. Its local references are deleted afterwards.
typedef jvmtiError handler(struct session *session);

// environments.c
// A new JVMTI environment that can tag objects, or NULL. Disposing of it drops every tag.
jvmtiEnv *tags_create(JavaVM *vm);
// The JVMTI environment for events, or NULL. It is never disposed of, since a callback may still be on its
// way.
jvmtiEnv *events_env(JavaVM *vm);
void jvmti_free(jvmtiEnv *env, void *memory);

// ids.c
uint64_t id_of(struct session *session, jobject object);
// The same, and deletes the local reference, which a walk would take for a root.
uint64_t id_take(struct session *session, jobject object);
// A local reference; NULL if the object has been collected, or never had this id.
jobject id_object(struct session *session, uint64_t id);
// Each reads an id from the request.
jobject get_object(struct session *session);
jclass get_class(struct session *session);
void ids_deinit(struct session *session);

// mirrors.c
handler serve_all_classes, serve_signature, serve_fields, serve_static_values, serve_superclass;
handler serve_class_of, serve_values, serve_array_length, serve_array_values, serve_reflected_type,
    serve_size;

// A local reference to what the field with this id holds in `object`, which a static field ignores; or NULL.
jobject field_follow(struct session *session, jobject object, uint64_t id);
// The same for an element, if `array` is an array of objects that is long enough.
jobject element_follow(struct session *session, jobject array, uint64_t index);

// graph_walk.c and graph_ids.c
handler serve_graph_walk, serve_graph_read, serve_graph_ids;
// Gives the tags and the log back. Safe if there are none.
void graph_end(struct session *session);

// trims.c
// Gives malloc's free pages back to the kernel, now and in the next few seconds.
void trims_start(struct trims *trims);
// Trims if one is due. Gives the ms until the next, or -1 if none is left.
int trims_run(struct trims *trims);
void trims_finish(struct trims *trims);

// walks.c, largest.c and groups.c
handler serve_instances, serve_largest, serve_referrers, serve_groups;
// Replies with the objects that have one of these tags in `walk`.
jvmtiError put_tagged(struct session *session, jvmtiEnv *walk, const jlong *tags, jint tag_count);

struct root {
    enum edge_kind kind;
    jlong thread_tag;
    jvmtiFrameInfo frame; // of an EDGE_STACK
};

// For a reference that has no referrer.
struct root root_of(jvmtiHeapReferenceKind kind, const jvmtiHeapReferenceInfo *info);

// frames.c
void put_frame(struct packet *packet, jvmtiEnv *env, JNIEnv *jni, jvmtiFrameInfo frame);

// collections.c
handler serve_watch_collections, serve_collections;
void JNICALL on_collection_start(jvmtiEnv *env);
void JNICALL on_collection_finish(jvmtiEnv *env);
uint64_t now_ns(clockid_t clock);
// The number of garbage collections so far.
uint64_t collections_count(void);
// Blocks until a collection has ended or the time is up (true), or `socket` is readable (false).
bool collections_wait(int socket, int timeout_ms);
void collections_stop(struct session *session);

// samples.c
handler serve_sample, serve_sites;
void JNICALL on_sample(jvmtiEnv *env, JNIEnv *jni, jthread thread, jobject object, jclass class, jlong size);
// Finds the sampled objects that have died.
void samples_sweep(struct session *session);
void samples_stop(struct session *session);
