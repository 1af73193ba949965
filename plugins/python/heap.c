// Telling objects and types from other memory, and naming the types.
#include "python/heap.h"

#include "agent/stacks/reader.h"
#include "runtime/scripts.h"

#include <string.h>

#define REFERENCES_MAX (1ULL << 33) // an immortal object has about 2^32
#define HEADER_FLAGS (15ULL << 48)
#define ANCESTORS_MAX 1000
#define NAME_MAX_LENGTH 500
#define FIRST_ATTRIBUTES 4096

static const struct built_in {
    const char *name; // a symbol; or with a dot, the name of an extension's type
    enum shape shape;
} built_ins[] = {
    {"PyUnicode_Type", SHAPE_STR},       {"PyBytes_Type", SHAPE_BYTES},
    {"PyLong_Type", SHAPE_INT},          {"PyByteArray_Type", SHAPE_BYTEARRAY},
    {"PyCode_Type", SHAPE_CODE},         {"PyList_Type", SHAPE_LIST},
    {"PyDict_Type", SHAPE_DICT},         {"PyODict_Type", SHAPE_ORDERED_DICT},
    {"PySet_Type", SHAPE_SET},           {"PyFrozenSet_Type", SHAPE_SET},
    {"PyType_Type", SHAPE_TYPE},         {"PyGen_Type", SHAPE_GENERATOR},
    {"PyCoro_Type", SHAPE_GENERATOR},    {"PyAsyncGen_Type", SHAPE_GENERATOR},
    {"PyFrame_Type", SHAPE_FRAME},       {"PyFrozenDict_Type", SHAPE_DICT},
    {"collections.deque", SHAPE_DEQUE},  {"array.array", SHAPE_ARRAY},
    {"decimal.Decimal", SHAPE_DECIMAL},  {"xml.etree.ElementTree.Element", SHAPE_ELEMENT},
    {"_queue.SimpleQueue", SHAPE_QUEUE},
};

bool python_open(struct python_heap *heap, struct modules *modules, struct error *err)
{
    *heap = (struct python_heap){.peek.pagemap.fd = -1};
    if (!python_recognise(modules, &heap->python, err))
        return error_set(err, "%s, so its objects cannot be read", err->message);
    for (const struct built_in *known = built_ins; known < built_ins + COUNT_OF(built_ins); known++) {
        uint64_t type = scripts_variable(heap->python.module, known->name);
        if (type)
            map_put(&heap->shapes, type, (void *)known);
    }
    heap->type_type = scripts_variable(heap->python.module, "PyType_Type");
    heap->code_type = scripts_variable(heap->python.module, "PyCode_Type");
    return peek_open(&heap->peek, modules->process, &modules->memory, err);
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
    peek_close(&heap->peek);
}

// It may lie in a page of a file that the process has not touched yet.
static char *c_name(struct python_heap *heap, uint64_t type)
{
    return memory_read_string(heap->peek.memory, peek_word(&heap->peek, type + TYPE_NAME), NAME_MAX_LENGTH)
               ?: xstrdup("(unnamed)");
}

static enum shape shape_of(struct python_heap *heap, uint64_t type)
{
    for (int depth = 0; type && depth < ANCESTORS_MAX; depth++) {
        const struct built_in *known = map_get(&heap->shapes, type);
        if (known)
            return known->shape;
        scoped_free char *name = c_name(heap, type);
        for (known = built_ins; strchr(name, '.') && known < built_ins + COUNT_OF(built_ins); known++)
            if (strcmp(known->name, name) == 0)
                return known->shape;
        type = peek_word(&heap->peek, type + TYPE_BASE);
    }
    return SHAPE_PLAIN;
}

// The type of a type derives from `type`.
static bool is_type(struct python_heap *heap, uint64_t address)
{
    uint64_t meta = peek_word(&heap->peek, address + OBJECT_TYPE);
    for (int depth = 0; meta && meta != heap->type_type && depth < ANCESTORS_MAX; depth++)
        meta = peek_word(&heap->peek, meta + TYPE_FLAGS) >> 31 & 1 ? peek_word(&heap->peek, meta + TYPE_BASE)
                                                                   : 0;
    return meta == heap->type_type && peek_word(&heap->peek, address) &&
           peek_word(&heap->peek, address + TYPE_FLAGS) & TYPE_READY;
}

struct type *python_type_of(struct python_heap *heap, uint64_t address)
{
    // A dead object has no references; once it is freed, this word is 0 or a link to another free block.
    uint64_t references = peek_word(&heap->peek, address);
    if (heap->python.layout->minor >= 14)
        references &= ~HEADER_FLAGS;
    if (references - 1 >= REFERENCES_MAX)
        return NULL;
    uint64_t at = peek_word(&heap->peek, address + OBJECT_TYPE);
    struct type *type = map_get(&heap->types, at);
    if (type || !is_type(heap, at))
        return type;
    type = xmalloc(sizeof *type);
    *type = (struct type){.address = at,
                          .flags = peek_word(&heap->peek, at + TYPE_FLAGS),
                          .basic_bytes = peek_number(&heap->peek, at + TYPE_BASIC_SIZE, 4),
                          .item_bytes = peek_number(&heap->peek, at + TYPE_ITEM_SIZE, 2),
                          .dict_offset = (int64_t)peek_word(&heap->peek, at + TYPE_DICT_OFFSET),
                          .shape = shape_of(heap, at)};
    map_put(&heap->types, at, type);
    return type;
}

// A new string, or NULL if the object is no str.
static char *text_of(struct python_heap *heap, uint64_t string)
{
    const struct type *type = python_type_of(heap, string);
    unsigned state = python_string_state(heap, string), width = STRING_WIDTH(state);
    if (!type || type->shape != SHAPE_STR || (width != 1 && width != 2 && width != 4))
        return NULL;
    uint64_t at = string + python_text_offset(heap->python.layout, state);
    uint64_t length = MIN(peek_word(&heap->peek, string + OBJECT_SIZE), NAME_MAX_LENGTH);
    uint8_t characters[4 * NAME_MAX_LENGTH] = {0};
    memory_read(heap->peek.memory, state & STRING_COMPACT ? at : peek_word(&heap->peek, at), characters,
                length * width);
    char *text = xcalloc(4 * length + 1, 1), *end = text;
    for (uint64_t i = 0; i < length; i++) {
        uint32_t point = 0;
        memcpy(&point, characters + i * width, width);
        end += script_encode(point, end);
    }
    return text;
}

// In both forms of a dict's entry, the value follows the key.
static char *module_of(struct python_heap *heap, uint64_t type)
{
    static const char key[] = "__module__";
    uint64_t dict = peek_word(&heap->peek, type + TYPE_DICT);
    const struct type *dict_type = python_type_of(heap, dict);
    struct word_run entries =
        dict_type ? python_footprint(heap, dict, dict_type).table : (struct word_run){0};
    for (uint64_t i = 0; i < MIN(entries.words, FIRST_ATTRIBUTES); i++) {
        uint64_t word = peek_word(&heap->peek, entries.start + 8 * i);
        scoped_free char *name =
            peek_word(&heap->peek, word + OBJECT_SIZE) == strlen(key) ? text_of(heap, word) : NULL;
        if (name && strcmp(name, key) == 0)
            return text_of(heap, peek_word(&heap->peek, entries.start + 8 * (i + 1)));
    }
    return NULL;
}

char *python_type_name(struct python_heap *heap, const struct type *type)
{
    if (!(type->flags & TYPE_HEAP))
        return c_name(heap, type->address);
    scoped_free char *module = module_of(heap, type->address);
    scoped_free char *name =
        text_of(heap, peek_word(&heap->peek, type->address + heap->python.layout->type_name));
    if (!name || !module)
        return c_name(heap, type->address);
    return strcmp(module, "builtins") == 0 ? TAKE(name) : xasprintf("%s.%s", module, name);
}
