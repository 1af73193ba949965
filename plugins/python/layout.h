// Where CPython keeps things. The reader shares this header.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Offsets and sizes that change between versions. scripts/runtime-layout prints them.
struct python_layout {
    uint16_t minor;
    uint16_t runtime_interpreters, interpreter_next, interpreter_threads, interpreter_modules;
    uint16_t interpreter_bytes; // or as many of them as may refer to objects: a cache of types follows
    uint16_t free_lists_start, free_lists_end; // in the interpreter, from 3.10; with the cache of functions
    uint16_t thread_id, thread_frame;
    uint16_t frame_code, frame_instruction, frame_previous, frame_locals, frame_globals;
    uint16_t code_stack, code_first_line, code_file, code_name, code_lines, code_local_names;
    uint16_t code_bytes; // from 3.11 its instructions follow
    uint16_t function_globals, function_name, function_code, function_closure, function_module;
    uint16_t function_defaults, function_keyword_defaults;
    uint16_t ascii_bytes, compact_bytes, static_type_bytes, type_name, type_keys;
    uint16_t gc_enabled, gc_young, gc_stats; // in the interpreter; for 3.8, in the runtime
    // Before 3.11.
    uint16_t frame_stack, frame_top, frame_executing, frame_tracer, code_free_names, code_cell_names;
    // From 3.11.
    uint16_t thread_stack, frame_owner, code_locals, code_first_traceable, generator_cleared;
    uint16_t cframe_frame; // in 3.11 and 3.12, `thread_frame` leads to a C frame
};

// Those that do not.
enum {
    OBJECT_TYPE = 8,
    OBJECT_SIZE = 16,
    BYTES_HASH = 24,
    BYTES_TEXT = 32,
    STRING_HASH = 24,
    STRING_STATE = 32,
    TYPE_NAME = 24,
    TYPE_BASIC_SIZE = 32,
    TYPE_ITEM_SIZE = 40,
    TYPE_FLAGS = 168,
    TYPE_WEAK_LIST_OFFSET = 208,
    TYPE_MEMBERS = 240,
    TYPE_BASE = 256,
    TYPE_DICT = 264,
    TYPE_DICT_OFFSET = 288,
    MODULE_DICT = 16,
    GENERATOR_FRAME = 16, // before 3.11
    FRAME_DATA = 24,      // in a frame object, from 3.11
    THREAD_NEXT = 8,
    THREAD_INTERPRETER = 16,
};

// A PyMemberDef: a slot, or a field that a C type gives a name.
struct declared_member {
    uint64_t name;
    uint32_t kind;
    uint64_t offset, flags, doc;
};

// Before 3.11 every call has a frame object. From then on it has a record that is no object.
static inline bool python_frames_are_objects(const struct python_layout *layout)
{
    return layout->minor < 11;
}

static inline bool python_has_c_frames(const struct python_layout *layout)
{
    return layout->minor == 11 || layout->minor == 12;
}

// The number of a frame object's instruction, which is negative before the first.
static inline int64_t python_object_position(const struct python_layout *layout, int32_t last_instruction)
{
    return layout->minor < 10 ? last_instruction >> 1 : last_instruction;
}

enum {
    OWNED_BY_GENERATOR = 1,
    OWNED_BY_C_STACK = 3
};

// From 3.14 a frame's references have a tag in their lowest bit.
#define UNTAGGED(reference) ((reference) & ~1ULL)

#define STRING_WIDTH(state) ((state) >> 2 & 7)
#define STRING_INTERNED 3
#define STRING_COMPACT 0x20
#define STRING_ASCII 0x40

static inline bool python_is_compact_ascii(unsigned state)
{
    return state & STRING_COMPACT && state & STRING_ASCII;
}

// Where the characters of a string start; in one that is not compact, where the pointer to them is.
static inline uint64_t python_text_offset(const struct python_layout *layout, unsigned state)
{
    return python_is_compact_ascii(state) ? layout->ascii_bytes : layout->compact_bytes;
}

struct python_facts {
    struct python_layout layout;
    uint64_t is_initialized, this_thread, code_type; // two functions, and PyCode_Type
};
