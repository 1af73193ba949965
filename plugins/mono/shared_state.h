// What our library inside Mono writes for the inspector to read. Both are of one build. The target can
// scribble on it, so the inspector checks every count and offset. Only the pages in use exist.
#pragma once

#include <stdint.h>

// Under `run`: the path of the inspector's memfd that is to be the shared state.
#define SHARED_VARIABLE "MEMINSPECT_MONO"

#define SHARED_DEPTH_MAX 128
#define SHARED_EVENTS 16384U
#define SHARED_TEXT (16U << 20)
#define SHARED_FRAMES (256U << 10)
#define SHARED_SITES (256U << 10)
#define SHARED_WORDS (4U << 20)
#define SHARED_ROWS (128U << 10)
#define SHARED_CHUNKS 16U
#define SHARED_CHUNK_RECORDS 4096U
#define SHARED_POINTERS (128U << 10)
#define SHARED_OBJECTS_MAX 1000  // in one answer
#define SHARED_UNKNOWN INT64_MIN // the same as UNKNOWN

enum shared_event_kind {
    SHARED_MINOR,
    SHARED_MAJOR,
    SHARED_RESIZE
};

struct shared_event {
    int64_t kind, time_ms, pause_ns;
    int64_t before_bytes, after_bytes, before_objects, after_objects;
    int64_t heap_bytes, live_bytes;
};

// Text is an offset into a block of strings, and 0 is none.
struct shared_frame {
    uint32_t function, file, line;
};

// One type and stack.
struct shared_site {
    uint32_t type; // written last
    uint32_t epoch;
    uint32_t first_word, depth; // its frames' numbers, among the words
    uint64_t count, bytes;
    uint64_t dead_count, dead_bytes;
    uint64_t survivals; // of a collection, by any of its objects
};

// The rows that describe what a walk has met. The name of each is in `type`.
enum shared_row_kind {
    ROW_PLAIN,
    ROW_CLASS,         // in the order of their numbers. `id` is the MonoClass, and `bytes` an element's size
    ROW_MEMBER,        // a reference in the class before it, at the offset `id`
    ROW_DOMAIN,        // `id` is the MonoDomain
    ROW_THREAD,        // `id` is its pthread_t, and `bytes` the address of its table of static data
    ROW_STATIC,        // `id` is its address
    ROW_THREAD_STATIC, // `id` is the MonoClassField, and `bytes` the reference's offset in that
};

enum shared_row_flag {
    ROW_OF_LIBRARY = 1 << 0,
    ROW_OF_COLLECTION = 1 << 1, // a member of a standard collection, or a class that is the inside of one
    ROW_HAS_LENGTH = 1 << 2,    // an array or a string
    ROW_DELEGATE = 1 << 3,
};

struct shared_row {
    uint32_t type, field, value;
    uint16_t kind, flags;
    uint64_t id, count, bytes;
};

enum shared_record_kind {
    RECORD_END,
    RECORD_OBJECT,    // `words` is its size
    RECORD_LENGTH,    // of the array before it, in `address`
    RECORD_REFERENCE, // from the object before it, at the offset `words`, or from the root before it
    RECORD_NEW_ROOTS, // those so far were of an earlier collection
    RECORD_ROOT,      // `address` is where the reference is kept
    RECORD_HANDLE,
    RECORD_FINALIZER,
    RECORD_SOUGHT, // the object that the request names
};

// The heap goes to the inspector as a stream of these.
struct shared_record {
    uint64_t address;
    uint32_t words;
    uint32_t kind : 8, class : 24;
};

enum shared_walk {
    WALK_HOLDERS,   // everything, with the room that each object takes
    WALK_SUMMED,    // the same, and each reference has its target's class
    WALK_PATHS,     // the object sought, and all that have references
    WALK_REFERRERS, // the object sought, and those that point to it
};

enum shared_question {
    ASK_COLLECT,
    ASK_TYPES,
    ASK_INSTANCES,
    ASK_FIELDS,
    ASK_GRAPH,
    // These two follow ASK_GRAPH, and take `limit` items from `pointers`.
    ASK_STATICS,  // of these vtables
    ASK_IDENTIFY, // a row for each pair of an address and a class that the walk met
};

struct shared_request {
    uint64_t question, serial, id, limit;
    uint64_t walk, pause_ns; // for ASK_GRAPH
    uint64_t largest;        // for ASK_INSTANCES
    uint64_t may_collect;    // for ASK_IDENTIFY
    char type[4096];
};

// What meminspect_mono_start() and meminspect_mono_ask() return.
enum shared_refusal {
    SHARED_ACCEPTED,
    SHARED_UNSUPPORTED,
    SHARED_NO_ROOM,
    SHARED_BUSY,
    SHARED_ENDING
};

struct shared_answer {
    uint64_t serial; // written last
    uint64_t rows, total, text_used;
    uint32_t type, failure; // text
    uint32_t cut_short;
    uint32_t overdue;   // the stream was broken off, so as to end the pause
    uint32_t collected; // ASK_IDENTIFY had to
    // Counts of chunks, modulo 256: one byte cannot be read half written.
    uint32_t chunks_written;
    uint32_t chunks_read, unwanted; // the inspector sets these
};

struct shared_header {
    // The inspector sets these.
    uint32_t listening; // collections are recorded
    uint32_t counting;  // allocations are counted, and have been since Mono started
    uint32_t depth, epoch;
    uint64_t handles_max; // objects that may be followed at a time

    int32_t owner; // the process
    uint32_t has_lines;
    uint32_t takes_turns; // every collection from here on synchronises with us: see library/turns.c
    uint32_t busy;        // working on a request
    uint64_t text_used, frames_used, sites_used, words_used; // may overshoot when full
    uint64_t dropped;                                        // objects that some figure lacks
    uint64_t objects, bytes, dead_objects, dead_bytes;
    uint64_t events, collections, resizes, heap_bytes;
    struct shared_answer answer;
};

struct shared_state {
    struct shared_header head;
    struct shared_event events[SHARED_EVENTS]; // a ring
    struct shared_site sites[SHARED_SITES];
    struct shared_frame frames[SHARED_FRAMES];
    uint32_t words[SHARED_WORDS];
    char text[SHARED_TEXT];
    struct shared_row rows[SHARED_ROWS];
    char answer_text[SHARED_TEXT];
    union {
        struct shared_record chunks[SHARED_CHUNKS][SHARED_CHUNK_RECORDS]; // a ring
        uint64_t pointers[SHARED_POINTERS];
    };
};
