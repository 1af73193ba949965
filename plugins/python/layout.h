// Where CPython keeps things. The reader shares this header.
#pragma once

#include <stdint.h>

// Offsets and sizes that change between versions. scripts/runtime-layout prints them.
struct python_layout {
    uint16_t minor;
    uint16_t runtime_interpreters, interpreter_next, interpreter_threads;
    uint16_t thread_stack, thread_frame, cframe_frame; // before 3.13, `thread_frame` leads to a C frame
    uint16_t frame_code, frame_instruction, frame_previous, frame_owner, frame_locals;
    uint16_t code_locals, code_stack, code_first_line, code_file, code_name, code_lines;
    uint16_t code_first_traceable, code_instructions;
    uint16_t ascii_bytes, compact_bytes, static_type_bytes, type_name, type_keys;
    uint16_t gc_enabled, gc_young, gc_stats; // in the interpreter
    uint16_t interpreter_modules, frame_function, thread_id, generator_cleared;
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
    FUNCTION_GLOBALS = 16,
    FUNCTION_NAME = 40,
    FUNCTION_CODE = 48,
    FUNCTION_DEFAULTS = 56,
    FUNCTION_KEYWORD_DEFAULTS = 64,
    FUNCTION_CLOSURE = 72,
    FUNCTION_MODULE = 104,
    CODE_LOCAL_NAMES = 96,
    FRAME_DATA = 24, // in a frame object
    THREAD_NEXT = 8,
    THREAD_INTERPRETER = 16,
};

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
