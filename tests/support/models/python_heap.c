// A CPython heap in which each way to reach an object is the only way to one object at least. Sizes are
// those of CPython 3.11, where the layout table does not give them.
#include "runtimes.h"

#include "python/heap.h"

#include <assert.h>
#include <string.h>

#define TYPE_IS_METACLASS (1UL << 31)
#define HEAP_TYPE_BYTES 904
#define INTERPRETER_BYTES (16 * KIB)
#define LARGE_LIST_ITEMS 600

struct builder {
    const struct python_layout *layout;
    uint64_t next_root;           // a free word of the interpreter's state
    uint64_t list_head, list_end; // the collector's links
    uint64_t type, str, bytes, integer, real, tuple, list, dict, set, deque;
};

struct python_base python_base_model(unsigned minor, bool swap_heap)
{
    struct python python;
    struct python_base base = {.target = model_create((struct model_options){.library = "/lib/libpython3.so",
                                                                             .swap_heap = swap_heap}),
                               .code_type = model_export("PyCode_Type", 512)};
    model_export("PyEval_EvalCode", WORD);
    model_set(model_export("Py_Version", WORD), 0x030001f0 | minor << 16);
    python_recognise(&base.target->modules, &python, ERROR_LOGGED); // fails, but has chosen the layout
    assert(python.layout);
    base.layout = python.layout;
    model_set(base.code_type + TYPE_BASIC_SIZE, base.layout->code_bytes);
    return base;
}

static void add_root(struct builder *builder, uint64_t object)
{
    model_put(builder->next_root, object);
    builder->next_root += WORD;
}

static uint64_t put_header(uint64_t object, uint64_t type)
{
    model_put(object, 1);
    model_put(object + OBJECT_TYPE, type);
    return object;
}

static uint64_t new_object(uint64_t type, size_t bytes)
{
    return put_header(model_alloc(bytes), type);
}

// Joins the collector's circular list. It has room before its links for a managed dict.
static uint64_t new_tracked(struct builder *builder, uint64_t type, size_t bytes)
{
    uint64_t links = model_alloc(2 * LINKS_BYTES + bytes) + LINKS_BYTES;
    model_put(builder->list_end, links);
    model_put(links, builder->list_head);
    model_put(links + WORD, builder->list_end);
    builder->list_end = links;
    return put_header(links + LINKS_BYTES, type);
}

struct type_model {
    const char *name, *symbol; // `symbol` is NULL for the type of an extension
    uint64_t basic_bytes, item_bytes, flags;
};

static uint64_t fill_type(uint64_t type, struct type_model model)
{
    model_put(type + TYPE_NAME, model_text(model.name));
    model_put(type + TYPE_BASIC_SIZE, model.basic_bytes);
    model_put(type + TYPE_ITEM_SIZE, model.item_bytes);
    model_put(type + TYPE_FLAGS, model.flags | TYPE_READY);
    model_put(type + TYPE_BASE, 0);
    model_put(type + TYPE_DICT_OFFSET, 0);
    return type;
}

static uint64_t static_type(struct builder *builder, struct type_model model)
{
    size_t bytes = builder->layout->static_type_bytes;
    uint64_t type = model.symbol ? model_export(model.symbol, bytes) : model_alloc(bytes);
    add_root(builder, put_header(type, builder->type ?: type));
    return fill_type(type, model);
}

static void add_static_types(struct builder *b)
{
    // These have no instances, until damage gives an object one of them.
    static const struct type_model unused[] = {
        {"bytearray", "PyByteArray_Type", 56, 0, 0},
        {"collections.OrderedDict", "PyODict_Type", 112, 0, TYPE_COLLECTED},
        {"generator", "PyGen_Type", 152, 8, TYPE_COLLECTED},
        {"frame", "PyFrame_Type", 120, 8, TYPE_COLLECTED},
        {"array.array", NULL, 64, 0, TYPE_COLLECTED},
        {"decimal.Decimal", NULL, 104, 0, 0},
        {"xml.etree.ElementTree.Element", NULL, 56, 0, TYPE_COLLECTED},
        {"_queue.SimpleQueue", NULL, 72, 0, TYPE_COLLECTED},
    };
    b->type = static_type(b, (struct type_model){"type", "PyType_Type", HEAP_TYPE_BYTES, 40,
                                                 TYPE_COLLECTED | TYPE_IS_METACLASS});
    b->str = static_type(b, (struct type_model){"str", "PyUnicode_Type", 80, 0, 0});
    b->bytes = static_type(b, (struct type_model){"bytes", "PyBytes_Type", 33, 1, 0});
    b->integer = static_type(b, (struct type_model){"int", "PyLong_Type", 24, 4, 0});
    b->real = static_type(b, (struct type_model){"float", "PyFloat_Type", 24, 0, 0});
    b->tuple = static_type(b, (struct type_model){"tuple", "PyTuple_Type", 24, 8, TYPE_COLLECTED});
    b->list = static_type(b, (struct type_model){"list", "PyList_Type", 40, 0, TYPE_COLLECTED});
    b->dict = static_type(b, (struct type_model){"dict", "PyDict_Type", 48, 0, TYPE_COLLECTED});
    b->set = static_type(b, (struct type_model){"set", "PySet_Type", 200, 0, TYPE_COLLECTED});
    b->deque = static_type(b, (struct type_model){"collections.deque", NULL, 216, 0, TYPE_COLLECTED});
    for (size_t i = 0; i < COUNT_OF(unused); i++)
        static_type(b, unused[i]);
}

static uint64_t new_float(const struct builder *builder)
{
    return new_object(builder->real, 24);
}

static uint64_t new_string(const struct builder *builder, const void *text, size_t length, unsigned width)
{
    unsigned state = STRING_COMPACT | width << 2 | (width == 1 ? STRING_ASCII : 0);
    uint64_t offset = python_text_offset(builder->layout, state);
    uint64_t string = new_object(builder->str, offset + (length + 1) * width);
    model_put(string + OBJECT_SIZE, length);
    model_put(string + STRING_STATE, state);
    model_put_bytes(string + offset, text, length * width);
    return string;
}

static uint64_t new_ascii(const struct builder *builder, const char *text)
{
    return new_string(builder, text, strlen(text), 1);
}

// Eight slots, for strings alone, of which one is in use.
static uint64_t new_keys(uint64_t key, uint64_t value)
{
    uint64_t keys = model_alloc(120);
    model_put(keys, 1);
    model_put(keys + 8, 3 | 3 << 8 | 1 << 16);
    model_put(keys + 16, 1);
    model_put(keys + 24, 1);
    model_put(keys + 40, key);
    model_put(keys + 48, value);
    return keys;
}

static uint64_t new_dict(struct builder *builder, const char *key, uint64_t value)
{
    uint64_t dict = new_tracked(builder, builder->dict, 48);
    model_put(dict + 32, new_keys(new_ascii(builder, key), value));
    model_put(dict + 40, 0);
    return dict;
}

// Its last item is `last`, and the others are NULL.
static uint64_t new_list(struct builder *builder, size_t count, size_t room, uint64_t last)
{
    uint64_t list = new_tracked(builder, builder->list, 40), items = model_alloc(room * WORD);
    model_put(list + OBJECT_SIZE, count);
    model_put(list + 24, items);
    model_put(list + 32, room);
    model_put(items + (count - 1) * WORD, last);
    return list;
}

// An int of two digits, five bytes, and three wide characters. The collector does not track it.
static uint64_t new_tuple(struct builder *builder)
{
    uint64_t tuple = put_header(model_alloc(LINKS_BYTES + 48) + LINKS_BYTES, builder->tuple);
    uint64_t integer = new_object(builder->integer, 32), bytes = new_object(builder->bytes, 38);
    model_put(integer + OBJECT_SIZE, builder->layout->minor < 12 ? (uint64_t)-2 : 2 << 3 | 2);
    model_put(bytes + OBJECT_SIZE, 5);
    const uint64_t words[] = {3, integer, bytes, new_string(builder, u"αβγ", 3, 2)};
    model_put_bytes(tuple + OBJECT_SIZE, words, sizeof words);
    return tuple;
}

static void add_set_and_deque(struct builder *builder)
{
    uint64_t set = new_tracked(builder, builder->set, 200), table = model_alloc(32 * 16);
    model_put(set + 32, 31);
    model_put(set + 40, table);
    model_put(table + 31 * 16, new_float(builder));
    uint64_t deque = new_tracked(builder, builder->deque, 216);
    uint64_t first = model_alloc(DEQUE_BLOCK_WORDS * WORD), second = model_alloc(DEQUE_BLOCK_WORDS * WORD);
    model_put(deque + OBJECT_SIZE, 2);
    model_put(deque + 24, first);
    model_put(deque + 40, 63);
    model_put(first + 64 * WORD, new_float(builder));
    model_put(first + 65 * WORD, second);
    model_put(second + WORD, new_float(builder));
}

// `class Entry` in the module `app`, and an instance with one attribute and room for another.
static uint64_t add_class(struct builder *builder)
{
    const struct python_layout *layout = builder->layout;
    uint64_t flags =
        TYPE_HEAP | TYPE_COLLECTED | TYPE_MANAGED_DICT | (layout->minor >= 13 ? TYPE_INLINE_VALUES : 0);
    uint64_t class = fill_type(new_tracked(builder, builder->type, HEAP_TYPE_BYTES),
                               (struct type_model){.name = "Entry", .basic_bytes = 16, .flags = flags});
    model_put(class + TYPE_DICT, new_dict(builder, "__module__", new_ascii(builder, "app")));
    model_put(class + layout->type_name, new_ascii(builder, "Entry"));
    model_put(class + layout->type_keys, new_keys(new_ascii(builder, "value"), 0));

    uint64_t instance = new_tracked(builder, class, 48), values = instance + 16;
    if (layout->minor == 11)
        model_put(instance - 32, values = model_alloc(2 * WORD));
    else if (layout->minor == 12)
        model_put(instance - 24, (values = model_alloc(2 * WORD)) - 1);
    else
        model_put(values, 2); // their capacity
    model_put(values + (layout->minor >= 13 ? WORD : 0), new_float(builder));
    return class;
}

// Its stack has two chunks, and the older holds a float.
static uint64_t new_thread(struct builder *builder, uint64_t interpreter)
{
    uint64_t thread = model_alloc(512), older = model_alloc(64), newer = model_alloc(64);
    model_put(thread + THREAD_NEXT, 0);
    model_put(thread + THREAD_INTERPRETER, interpreter);
    model_put(thread + builder->layout->thread_stack, newer);
    model_put(newer, older);
    model_put(newer + WORD, 64);
    model_put(older + WORD, 64);
    model_put(older + 7 * WORD, new_float(builder) | (builder->layout->minor >= 14));
    return thread;
}

// Stale pointers: to a freed float, and to two words that look like an instance of `class`.
static void add_lookalikes(struct builder *builder, uint64_t class)
{
    uint64_t dead = new_float(builder);
    model_put(dead, 0);
    add_root(builder, dead);
    add_root(builder, put_header(model_alloc(96) + 40, class));
}

struct target *python_heap_model(unsigned minor, bool swap_heap)
{
    struct python_base base = python_base_model(minor, swap_heap);
    uint64_t interpreter = model_alloc(INTERPRETER_BYTES), list_head = interpreter + 10 * KIB;
    struct builder builder = {.layout = base.layout,
                              .next_root = interpreter + 8 * KIB,
                              .list_head = list_head,
                              .list_end = list_head};
    model_put(model_export("_PyRuntime", KIB) + base.layout->runtime_interpreters, interpreter);
    model_put(interpreter + base.layout->interpreter_next, 0);
    add_static_types(&builder);
    model_put(interpreter + base.layout->interpreter_threads, new_thread(&builder, interpreter));
    add_root(&builder, new_dict(&builder, "triple", new_tuple(&builder)));
    // Only the collector's list leads to the rest. One float is in the model's heap, which may be swapped
    // out.
    new_list(&builder, 3, 4, put_header(MODEL_HEAP, builder.real));
    new_list(&builder, LARGE_LIST_ITEMS, LARGE_LIST_ITEMS, new_float(&builder));
    add_set_and_deque(&builder);
    add_lookalikes(&builder, add_class(&builder));
    return base.target;
}
