// One walk of the heap for its graph. An object's tag is its node. A negative tag is no node, but the
// size of a large array.
#pragma once

#include "jvm/agent/agent.h"
#include "jvm/wire/graph_log.h"

#define FRAME_CACHE_SLOTS 4096
#define EDGE_CACHE_SLOTS 16381

struct walked_class {
    jint first_field, field_count; // by JVMTI's index
    jint weak_field;               // the index of `referent` in a weak or phantom reference; else -1
    bool is_primitive_array;
    jlong last_bytes; // of the instance that was seen last
    uint64_t bulk_count, bulk_bytes;
    uint32_t next_bulk; // the list of the classes with a `bulk_count`
};

struct walk {
    struct session *session;
    jvmtiEnv *tags;
    struct packet *log;
    uint32_t class_count, newest, own_thread; // nodes
    struct walked_class *classes;             // by node; 0 stands for those that were loaded meanwhile

    uint32_t exact_tags, spare_tags, array_tags;
    uint64_t exact_ns, limit_ns, log_bytes_max;
    uint64_t began_ns, references;
    enum walk_outcome outcome;
    bool short_of_memory; // rather than of time

    // A byte for each node after the classes: its distance from a root or a static field.
    struct packet depths;
    uint32_t visited; // the last object with a node
    uint8_t depth;    // of that object
    bool declined;    // one that it points to has got none
    uint32_t first_bulk;
    uint64_t edge_cache[EDGE_CACHE_SLOTS];

    struct packet frames; // of jvmtiFrameInfo
    uint32_t frame_cache[FRAME_CACHE_SLOTS];
};

static inline uint32_t tag_node(jlong tag)
{
    return tag > 0 ? (uint32_t)tag : 0;
}

static inline void log_record(struct walk *walk, enum record_kind kind, uint64_t argument)
{
    packet_put_varint(walk->log, argument << RECORD_KIND_BITS | kind);
}

// The class of an object whose class has this tag, or 0.
static inline uint32_t walk_class(const struct walk *walk, jlong class_tag)
{
    return tag_node(class_tag) <= walk->class_count ? tag_node(class_tag) : 0;
}

static inline uint32_t walk_add_node(struct walk *walk, jlong class_tag, jlong bytes, uint8_t depth)
{
    packet_put_bytes(&walk->depths, &depth, 1);
    log_record(walk, RECORD_OBJECT, walk_class(walk, class_tag));
    packet_put_varint(walk->log, (uint64_t)bytes);
    return ++walk->newest;
}

// Before the walk: gives nodes to the classes, what their fields hold, and the threads. Their local
// references stay, so the walk visits each of them as a root of our thread.
jvmtiError seeds_add(struct walk *walk);
// The same for one object, whose local reference it takes over. 0 for NULL.
uint32_t seed_object(struct walk *walk, jobject object);
