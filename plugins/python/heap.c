// Telling objects and types from other memory.
#include "python/heap.h"

#include "agent/stacks/reader.h"
#include "runtime/census.h"
#include "runtime/scripts.h"

#include <string.h>

#define REFERENCES_MAX (1ULL << 33) // an immortal object has about 2^32
#define HEADER_FLAGS (15ULL << 48)
#define ANCESTORS_MAX 1000
#define MEMBERS_MAX 1000

enum {
    MEMBER_OBJECT = 6,
    MEMBER_SLOT = 16,
};

static const struct built_in {
    const char *name; // a symbol; or with a dot, the name of an extension's type
    enum shape shape;
} built_ins[] = {
    {"PyUnicode_Type", SHAPE_STR},
    {"PyBytes_Type", SHAPE_BYTES},
    {"PyLong_Type", SHAPE_INT},
    {"PyByteArray_Type", SHAPE_BYTEARRAY},
    {"PyCode_Type", SHAPE_CODE},
    {"PyList_Type", SHAPE_LIST},
    {"PyDict_Type", SHAPE_DICT},
    {"PyODict_Type", SHAPE_ORDERED_DICT},
    {"PySet_Type", SHAPE_SET},
    {"PyFrozenSet_Type", SHAPE_SET},
    {"PyType_Type", SHAPE_TYPE},
    {"PyGen_Type", SHAPE_GENERATOR},
    {"PyCoro_Type", SHAPE_GENERATOR},
    {"PyAsyncGen_Type", SHAPE_GENERATOR},
    {"PyFrame_Type", SHAPE_FRAME},
    {"PyFrozenDict_Type", SHAPE_DICT},
    {"collections.deque", SHAPE_DEQUE},
    {"array.array", SHAPE_ARRAY},
    {"decimal.Decimal", SHAPE_DECIMAL},
    {"xml.etree.ElementTree.Element", SHAPE_ELEMENT},
    {"_queue.SimpleQueue", SHAPE_QUEUE},
    {"PyFloat_Type", SHAPE_FLOAT},
    {"PyTuple_Type", SHAPE_TUPLE},
    {"PyModule_Type", SHAPE_MODULE},
    {"PyFunction_Type", SHAPE_FUNCTION},
    {"functools._lru_cache_wrapper", SHAPE_CACHED_FUNCTION},
    {"_PyWeakref_RefType", SHAPE_WEAK_REFERENCE},
    {"_PyWeakref_ProxyType", SHAPE_WEAK_REFERENCE},
    {"_PyWeakref_CallableProxyType", SHAPE_WEAK_REFERENCE},
    {"PyContextVar_Type", SHAPE_CONTEXT_VARIABLE},
    {"numpy.ndarray", SHAPE_NUMPY_ARRAY},
};

bool python_open_recognised(struct python_heap *heap, const struct python *python,
                            struct space_options options, struct error *err)
{
    *heap = (struct python_heap){.python = *python};
    for (const struct built_in *known = built_ins; known < built_ins + COUNT_OF(built_ins); known++) {
        uint64_t type = scripts_variable(heap->python.module, known->name);
        if (type)
            map_put(&heap->shapes, type, (void *)known);
    }
    heap->type_type = scripts_variable(heap->python.module, "PyType_Type");
    heap->code_type = scripts_variable(heap->python.module, "PyCode_Type");
    return space_open(&heap->space, python->module->owner, options, err);
}

bool python_open(struct python_heap *heap, struct modules *modules, struct error *err)
{
    struct python python;
    *heap = (struct python_heap){0};
    if (!python_recognise(modules, &python, err))
        return error_wrap(err, "%s, so its objects cannot be read", err->cause) ||
               error_remedy(err, "`types native` and `holders native` show what malloc has");
    return python_open_recognised(heap, &python, OBJECT_READING, err);
}

void python_close(struct python_heap *heap)
{
    map_each (entry, &heap->types)
        free(entry->value);
    map_deinit(&heap->types);
    map_each (entry, &heap->doubted)
        free(entry->value);
    map_deinit(&heap->doubted);
    map_deinit(&heap->shapes);
    space_close(&heap->space);
}

char *python_c_name(struct python_heap *heap, uint64_t type)
{
    return space_string(&heap->space, space_word(&heap->space, type + TYPE_NAME), NAME_MAX_LENGTH)
               ?: xstrdup("(unnamed)");
}

static enum shape shape_of(struct python_heap *heap, uint64_t type)
{
    for (int depth = 0; type && depth < ANCESTORS_MAX; depth++) {
        const struct built_in *known = map_get(&heap->shapes, type);
        if (known)
            return known->shape;
        scoped_free char *name = python_c_name(heap, type);
        for (known = built_ins; strchr(name, '.') && known < built_ins + COUNT_OF(built_ins); known++)
            if (strcmp(known->name, name) == 0)
                return known->shape;
        type = space_word(&heap->space, type + TYPE_BASE);
    }
    return SHAPE_PLAIN;
}

// Old versions make the entries of an lru_cache without ever readying their type.
static bool is_in_use(struct python_heap *heap, uint64_t type)
{
    if (space_word(&heap->space, type + TYPE_FLAGS) & TYPE_READY)
        return true;
    scoped_free char *name = python_c_name(heap, type);
    return strcmp(name, "functools._lru_list_elem") == 0;
}

// The type of a type derives from `type`.
static bool is_type(struct python_heap *heap, uint64_t address)
{
    uint64_t meta = space_word(&heap->space, address + OBJECT_TYPE);
    for (int depth = 0; meta && meta != heap->type_type && depth < ANCESTORS_MAX; depth++)
        meta = space_word(&heap->space, meta + TYPE_FLAGS) >> 31 & 1
                   ? space_word(&heap->space, meta + TYPE_BASE)
                   : 0;
    return meta == heap->type_type && space_word(&heap->space, address) && is_in_use(heap, address);
}

declared_members python_declared_members(struct python_heap *heap, uint64_t type)
{
    struct space *space = &heap->space;
    declared_members members = {0};
    struct declared_member member;
    for (unsigned steps = 0; type && steps < MEMBERS_MAX; steps++, type = space_word(space, type + TYPE_BASE))
        for (uint64_t at = space_word(space, type + TYPE_MEMBERS);
             steps < MEMBERS_MAX && space_read(space, at, &member, sizeof member) && member.name;
             at += sizeof member, steps++)
            if (member.kind == MEMBER_OBJECT || member.kind == MEMBER_SLOT)
                vec_push(&members, member);
    return members;
}

struct type *python_type_of(struct python_heap *heap, uint64_t address)
{
    // A dead object has no references; once it is freed, this word is 0 or a link to another free block.
    uint64_t references = space_word(&heap->space, address);
    if (heap->python.layout->minor >= 14)
        references &= ~HEADER_FLAGS;
    if (references - 1 >= REFERENCES_MAX)
        return NULL;
    uint64_t at = space_word(&heap->space, address + OBJECT_TYPE);
    struct type *type = map_get(&heap->types, at);
    if (type || !is_type(heap, at))
        return type;
    type = xmalloc(sizeof *type);
    *type = (struct type){.address = at,
                          .flags = space_word(&heap->space, at + TYPE_FLAGS),
                          .basic_bytes = space_number(&heap->space, at + TYPE_BASIC_SIZE, 4),
                          .item_bytes = space_number(&heap->space, at + TYPE_ITEM_SIZE, 2),
                          .dict_offset = (int64_t)space_word(&heap->space, at + TYPE_DICT_OFFSET),
                          .weak_list_offset = (int64_t)space_word(&heap->space, at + TYPE_WEAK_LIST_OFFSET),
                          .shape = shape_of(heap, at)};
    scoped_vec declared_members members = python_declared_members(heap, at);
    vec_each (member, &members)
        type->declared |= python_word_bit(member->offset);
    map_put(&heap->types, at, type);
    return type;
}

struct type *python_type_if(struct python_heap *heap, uint64_t address, enum shape shape)
{
    struct type *type = python_type_of(heap, address);
    return type && type->shape == shape ? type : NULL;
}
