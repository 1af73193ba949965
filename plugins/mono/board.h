// What our library inside Mono writes for the inspector to read. Both are of one build. The target can
// scribble on it, so the inspector checks every count and offset. Only the pages in use exist.
#pragma once

#include <stdint.h>

// Under `run`: the path of the inspector's memfd that is to be the board.
#define BOARD_VARIABLE "MEMINSPECT_MONO"

#define BOARD_DEPTH_MAX 128
#define BOARD_EVENTS 16384U
#define BOARD_TEXT (16U << 20)
#define BOARD_FRAMES (256U << 10)
#define BOARD_SITES (256U << 10)
#define BOARD_WORDS (4U << 20)
#define BOARD_ROWS (128U << 10)
#define BOARD_OBJECTS_MAX 1000  // in one answer
#define BOARD_UNKNOWN INT64_MIN // the same as UNKNOWN

enum board_event_kind {
    BOARD_MINOR,
    BOARD_MAJOR,
    BOARD_RESIZE
};

struct board_event {
    int64_t kind, time_ms, pause_ns;
    int64_t before_bytes, after_bytes, before_objects, after_objects;
    int64_t heap_bytes, live_bytes;
};

// Text is an offset into a block of strings, and 0 is none.
struct board_frame {
    uint32_t function, file, line;
};

// One type and stack.
struct board_site {
    uint32_t type; // written last
    uint32_t epoch;
    uint32_t first_word, depth; // its frames' numbers, among the words
    uint64_t count, bytes;
    uint64_t dead_count, dead_bytes;
    uint64_t survivals; // of a collection, by any of its objects
};

struct board_row {
    uint32_t type, field, value;
    uint64_t id, count, bytes;
};

enum board_question {
    ASK_COLLECT,
    ASK_TYPES,
    ASK_INSTANCES,
    ASK_FIELDS,
    ASK_REFERRERS,
    ASK_ROOTS,
};

struct board_request {
    uint64_t question, serial, id, limit;
    uint64_t search_ns; // how long a search for roots may go on, with the world stopped
    char type[4096];
};

// What meminspect_mono_start() and meminspect_mono_ask() return.
enum board_refusal {
    BOARD_ACCEPTED,
    BOARD_UNSUPPORTED,
    BOARD_NO_ROOM,
    BOARD_BUSY,
    BOARD_ENDING
};

struct board_answer {
    uint64_t serial; // written last
    uint64_t rows, total, text_used;
    uint32_t type, failure; // text
    uint32_t cut_short;
};

struct board_head {
    // The inspector sets these.
    uint32_t listening; // collections are noted
    uint32_t counting;  // allocations are, and always have been
    uint32_t depth, epoch;
    uint64_t handles_max; // objects that may be followed at a time

    int32_t owner; // the process
    uint32_t has_lines;
    uint32_t takes_turns; // no collection that the library has not seen begin can be under way
    uint32_t busy;        // with a question
    uint64_t text_used, frames_used, sites_used, words_used; // may overshoot when full
    uint64_t dropped;                                        // objects that some figure lacks
    uint64_t objects, bytes, dead_objects, dead_bytes;
    uint64_t events, collections, resizes, heap_bytes;
    struct board_answer answer;
};

struct board {
    struct board_head head;
    struct board_event events[BOARD_EVENTS]; // a ring
    struct board_site sites[BOARD_SITES];
    struct board_frame frames[BOARD_FRAMES];
    uint32_t words[BOARD_WORDS];
    char text[BOARD_TEXT];
    struct board_row rows[BOARD_ROWS];
    char answer_text[BOARD_TEXT];
};
