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
    SHAPE_FLOAT,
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
    SHAPE_TUPLE,
    SHAPE_MODULE,
    SHAPE_FUNCTION,
    SHAPE_CACHED_FUNCTION,
    SHAPE_WEAK_REFERENCE,
    SHAPE_CONTEXT_VARIABLE,
    SHAPE_NUMPY_ARRAY,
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
    int64_t weak_list_offset;
    uint64_t declared; // a bit for each of the first words that is a slot or a member
    enum shape shape;
    int64_t count, bytes;
    uint32_t graph_type, buffer_type; // 0 until a graph has them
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
bool python_open_recognised(struct python_heap *heap, const struct python *python,
                            struct space_options options, struct error *err);
void python_close(struct python_heap *heap);

// The type of the living object at `address`; NULL if there is none.
struct type *python_type_of(struct python_heap *heap, uint64_t address);
// The same, and NULL unless it has this shape.
struct type *python_type_if(struct python_heap *heap, uint64_t address, enum shape shape);
#define NAME_MAX_LENGTH 500
// A new string: the name that C code gave the type at this address.
char *python_c_name(struct python_heap *heap, uint64_t type);

typedef VEC(struct declared_member) declared_members;

// Those of the type and its bases that hold objects.
declared_members python_declared_members(struct python_heap *heap, uint64_t type);
// The bytes of an object's block that come before the object.
uint64_t python_preheader_bytes(const struct type *type);

static inline uint64_t python_tuple_items(const struct python_heap *heap, uint64_t tuple)
{
    return tuple + (heap->python.layout->minor < 14 ? 24 : 32);
}

// Whether an instance ends with room for the record of a call.
static inline bool python_embeds_frame(const struct python_layout *layout, const struct type *type)
{
    return (type->shape == SHAPE_GENERATOR || type->shape == SHAPE_FRAME) &&
           !python_frames_are_objects(layout);
}

// For a mask of an object's first words.
static inline uint64_t python_word_bit(uint64_t offset)
{
    return offset < 64 * WORD ? 1ULL << offset / WORD : 0;
}

// That of an immortal object is huge.
static inline uint32_t python_reference_count(struct python_heap *heap, uint64_t object)
{
    return (uint32_t)space_word(&heap->space, object);
}

static inline unsigned python_string_state(struct python_heap *heap, uint64_t string)
{
    return (unsigned)space_number(&heap->space, string + STRING_STATE, 1);
}

#define SIZE_BELIEVED (1ULL << 40)

// An object can die as we read it, and leave anything in its place.
static inline uint64_t python_count(struct python_heap *heap, uint64_t address)
{
    uint64_t count = space_word(&heap->space, address);
    return count < SIZE_BELIEVED ? count : 0;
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
    uint64_t body_bytes;  // those of them that lie at its address
    uint64_t order_bytes; // of the record of the order of `values`, which is not in `bytes`
    struct word_run body, table, values;
    struct word_run shared_keys; // the entries that name `values`
    unsigned entry_words;        // in the `table` of a dict or a class
    unsigned shared_entry_words;
    uint64_t buffer;                           // of text or numbers, where that is a block of its own
    uint64_t part;                             // an object that is counted in `bytes`, or 0
    uint64_t dict;                             // the address of the word for the dict of its attributes, or 0
    uint64_t attrib;                           // the same for the dict of an XML element
    uint64_t first_block, first_index, blocks; // of a deque
};

struct footprint python_footprint(struct python_heap *heap, uint64_t object, const struct type *type);
// What would be freed with it: `bytes`, and what the allocators add.
uint64_t python_allocated_bytes(const struct type *type, const struct footprint *footprint);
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
bool python_is_in_collector_list(struct space *space, uint64_t address);
// Starts counting the references to what python_measure() has turned down.
void python_doubt(struct python_heap *heap, uint64_t address);
// Counts one more. True once, when they are so many that it is worth measuring again.
bool python_vouch(struct python_heap *heap, uint64_t address);
