// The part of JDWP that we speak. Our own agent answers the same commands and some more, so that one client
// serves for both. Below, an `id` has 8 bytes, and a `value` is a type's letter and that type's bytes.
#pragma once

#include <stdint.h>

#define JDWP_HANDSHAKE "JDWP-Handshake"
#define JDWP_HEADER_BYTES 11 // u32 length, u32 serial, u8 flags, u16 command or status
#define JDWP_REPLY_FLAG 0x80
#define JDWP_STATIC 0x0008           // in a field's modifiers
#define JVM_SAMPLE_BYTES (512 << 10) // the VM's own default

// The command set is the high byte.
enum jdwp_command {
    JDWP_ALL_CLASSES = 0x0103,
    JDWP_DISPOSE = 0x0106,
    JDWP_ID_SIZES = 0x0107,
    JDWP_INSTANCE_COUNTS = 0x0115,
    JDWP_SIGNATURE = 0x0201,
    JDWP_FIELDS = 0x0204,
    JDWP_STATIC_VALUES = 0x0206,
    JDWP_INSTANCES = 0x0210,
    JDWP_SUPERCLASS = 0x0301,
    JDWP_CLASS_OF = 0x0901,
    JDWP_VALUES = 0x0902,
    JDWP_REFERRING_OBJECTS = 0x090a,
    JDWP_ARRAY_LENGTH = 0x0d01,
    JDWP_ARRAY_VALUES = 0x0d02,
    JDWP_REFLECTED_TYPE = 0x1101,

    // For each gauge: u8 terms, and for each an address and u8 negative.
    AGENT_WATCH_COLLECTIONS = 0x8001,
    // u64 events known -> u8 settled, a reading, u64 the first event's number, u32 events, and for each
    // u64 time in ms, u64 pause in ns, a reading before and one after. A reading is a u64 for each gauge.
    AGENT_COLLECTIONS = 0x8002,
    // u32 depth, u32 interval, u64 bytes that it may hold, u8 whether to start over.
    AGENT_SAMPLE = 0x8003,
    // u32 sites known -> u64 samples dropped, u32 sites, and for each u64 objects, u64 bytes, u64 ages, and
    // the objects and bytes that are uncollected, and those allocated since the last collection; a new
    // one goes on with its class's signature, u32 frames, and the frames. Objects and ages are in
    // 2^-WEIGHT_SHIFT. A frame is a class's signature, a method, a file and a u32 line.
    AGENT_SITES = 0x8004,
    // u32 limit, u32 objects, ids -> u32 edges, and for each u32 which object, u8 `enum edge_kind`,
    // id referrer, u32 index in an array; an EDGE_STACK goes on with a frame.
    AGENT_REFERRERS = 0x8005,
    // id class of members, id class of groups: counts the members by the group that the first of their fields
    // points to -> u32 rows, and for each id the members' class, id group, u64 count, u64 bytes.
    AGENT_GROUPS = 0x8006,
    // id -> u64 bytes.
    AGENT_SIZE = 0x8007,
    // Walks the heap, and keeps the tags and the log (graph_log.h) until AGENT_GRAPH_END. id of an object
    // that must get a node, u32 tags and u32 ms after which the walk turns coarse, u32 tags that it may add
    // after that for nodes, and as many for the sizes of arrays (with 0 it ends there), u32 ms and u64 bytes
    // of log after which it ends -> u8 `enum walk_outcome`, u8 whether memory rather than time ran short, u64
    // the stop in ns, u32 the object's node, u64 bytes of log.
    AGENT_GRAPH_WALK = 0x8008,
    // u64 offset -> some bytes of the log. With the last of them the agent frees it.
    AGENT_GRAPH_READ = 0x8009,
    // u32 steps, and for each u32 node, u8 whether it is wanted, u8 `enum step_kind`, id of its parent or 0,
    // u32 the earlier step that is its parent, u64 field id or index -> an id or 0 for each step.
    AGENT_GRAPH_IDS = 0x800a,
    // It has no reply, so it can be sent while a walk is still under way.
    AGENT_GRAPH_END = 0x800b,
    // As JDWP_INSTANCES, but it gives the largest, in no order, and perhaps more of the least size among
    // them.
    AGENT_LARGEST = 0x800c,
};

// JDWP's and JVMTI's numbers are the same.
enum jdwp_status {
    JDWP_OK = 0,
    JDWP_INVALID_OBJECT = 20,
    JDWP_INVALID_CLASS = 21,
    JDWP_CLASS_NOT_PREPARED = 22,
    JDWP_NOT_AVAILABLE = 98,
    JDWP_NOT_IMPLEMENTED = 99,
    JDWP_OUT_OF_MEMORY = 110,
    JDWP_VM_DEAD = 112,
};

enum edge_kind {
    EDGE_FIELD, // or any other way for one object to hold another
    EDGE_ELEMENT,
    EDGE_STACK,      // this kind and those below are roots; the referrer is the thread
    EDGE_JNI_LOCAL,  // the referrer is the thread
    EDGE_JNI_GLOBAL, // here and below, the referrer is 0
    EDGE_VM,
};

// How the agent gets from an object to one that it points to.
enum step_kind {
    STEP_BY_TAG, // there is no parent, so the VM searches all its tags
    STEP_BY_FIELD,
    STEP_BY_INDEX,
};

enum gauge_name {
    GAUGE_YOUNG_COLLECTIONS,
    GAUGE_FULL_COLLECTIONS,
    GAUGE_USED_BYTES,
    GAUGE_HEAP_BYTES,
    GAUGES
};

#define GAUGE_TERMS_MAX 8

// A value that can be read at any moment, even inside a collection: a sum of words in the VM's memory.
struct gauge {
    unsigned count; // 0 if this VM does not keep the figure
    struct gauge_term {
        uint64_t address;
        uint8_t negative;
    } terms[GAUGE_TERMS_MAX];
};

struct reading {
    uint64_t of[GAUGES];
};
