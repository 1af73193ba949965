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

struct shared_row {
    uint32_t type, field, value;
    uint64_t id, count, bytes;
};

enum shared_question {
    ASK_COLLECT,
    ASK_TYPES,
    ASK_INSTANCES,
    ASK_FIELDS,
    ASK_REFERRERS,
    ASK_ROOTS,
};

struct shared_request {
    uint64_t question, serial, id, limit;
    uint64_t search_ns; // how long a search for roots may go on, with the world stopped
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
};
