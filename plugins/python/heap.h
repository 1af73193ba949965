// Reading CPython's objects from outside, while it runs.
#pragma once

#include "memory/space.h"
#include "python/python.h"

// Which built-in type gives an object its form.
enum shape {
    SHAPE_PLAIN,
    SHAPE_STR,
    SHAPE_BYTES,
    SHAPE_INT,
    SHAPE_BYTEARRAY,
    SHAPE_ARRAY,
    SHAPE_DECIMAL,
    SHAPE_CODE, // the last whose items are no references
    SHAPE_LIST,
    SHAPE_DICT,
    SHAPE_ORDERED_DICT,
    SHAPE_SET,
    SHAPE_DEQUE,
    SHAPE_QUEUE,
    SHAPE_ELEMENT,
    SHAPE_TYPE,
    SHAPE_GENERATOR,
    SHAPE_FRAME,
};

enum type_flag {
    TYPE_INLINE_VALUES = 1 << 2,
    TYPE_MANAGED_WEAKREF = 1 << 3,
    TYPE_MANAGED_DICT = 1 << 4,
    TYPE_HEAP = 1 << 9,
    TYPE_READY = 1 << 12,
    TYPE_COLLECTED = 1 << 14,
};

struct type {
    uint64_t address, flags, basic_bytes, item_bytes;
    int64_t dict_offset; // if negative, from the end of an instance
    enum shape shape;
    int64_t count, bytes;
};

struct python_heap {
    struct python python;
    struct space space;
    struct map shapes;  // of the built-in types, by address
    struct map types;   // by address
    struct map doubted; // counts of the references to what was taken for a lookalike, by address
    uint64_t type_type, code_type;
};

// Call python_close() even on failure.
bool python_open(struct python_heap *heap, struct modules *modules, struct error *err);
void python_close(struct python_heap *heap);

// The type of the living object at `address`; NULL if there is none.
struct type *python_type_of(struct python_heap *heap, uint64_t address);
#define NAME_MAX_LENGTH 500
// A new string: the name that C code gave the type at this address.
char *python_c_name(struct python_heap *heap, uint64_t type);
// A new string, as repr() gives it: "dict", "collections.deque", "app.Cache.Entry".
char *python_type_name(struct python_heap *heap, const struct type *type);

static inline unsigned python_string_state(struct python_heap *heap, uint64_t string)
{
    return (unsigned)space_number(&heap->space, string + STRING_STATE, 1);
}

// An object can die as we read it, and leave anything in its place.
static inline uint64_t python_count(struct python_heap *heap, uint64_t address)
{
    uint64_t count = space_word(&heap->space, address);
    return count < 1ULL << 40 ? count : 0;
}

// Words among which references stand.
struct word_run {
    uint64_t start, words;
};

#define LINKS_BYTES 16       // the collector's, before an object: the next and the previous, with flags
#define DEQUE_BLOCK_WORDS 66 // the last links to the next block

// All that belongs to one object.
struct footprint {
    uint64_t bytes;
    uint64_t body_bytes; // those of them that lie at its address
    struct word_run body, table, values;
    uint64_t dict;                // of its attributes, where that is not in `body`
    uint64_t attrib;              // the dict of an XML element
    uint64_t first_block, blocks; // of a deque
};

struct footprint python_footprint(struct python_heap *heap, uint64_t object, const struct type *type);
// The part of python_footprint() for the shapes of extension modules.
void python_add_extension(struct python_heap *heap, uint64_t object, enum shape shape,
                          struct footprint *footprint);
// The part of python_forget() for an XML element.
void python_forget_element(struct python_heap *heap, uint64_t object);
// The next python_footprint() of it reads the process again.
void python_forget(struct python_heap *heap, uint64_t object, const struct type *type);
// Its footprint; false if it only looks like an object.
bool python_measure(struct python_heap *heap, uint64_t address, const struct type *type,
                    struct footprint *footprint);
// Starts counting the references to what python_measure() has turned down.
void python_doubt(struct python_heap *heap, uint64_t address);
// Counts one more. True once, when they are so many that it is worth measuring again.
bool python_vouch(struct python_heap *heap, uint64_t address);
