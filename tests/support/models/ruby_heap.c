// A Ruby heap: a page of small slots, a page of large ones, and after them something that is nearly a page.
#include "runtimes.h"

#include "ruby/ruby.h"

#include <assert.h>
#include <string.h>

#define PAGE_BYTES_LARGEST (64 * KIB)
#define SMALL_SLOT RUBY_SLOT_BYTES_MIN
#define LARGE_SLOT(layout) ((layout)->version == 30 ? SMALL_SLOT : 160)
#define FROZEN (1U << 11)
#define EMBEDDED USER_FLAG(1)
#define NAME_KEY 0x1231 // the symbol of the variable that holds a class's name
#define NAMED_SHAPE 2ULL

struct builder {
    const struct ruby_layout *layout;
    uint64_t next_small, next_large;
    uint64_t class, string;
};

struct ruby_base ruby_base_model(unsigned minor, bool swap_heap)
{
    struct ruby ruby;
    struct target *target = model_create((struct model_options){
        .library = "/lib/libruby.so", .heap_bytes = 3 * PAGE_BYTES_LARGEST, .swap_heap = swap_heap});
    model_export("ruby_init", WORD);
    model_export("ruby_patchlevel", WORD);
    model_set(model_export("ruby_api_version", WORD), 3 | (uint64_t)minor << 32);
    ruby_recognise(&target->modules, &ruby, ERROR_LOGGED);
    assert(ruby.layout);
    return (struct ruby_base){target, ruby.layout};
}

// Returns its first slot. A real page has no `missing_slots`.
static uint64_t add_page(const struct ruby_layout *layout, unsigned index, unsigned slot_bytes,
                         unsigned missing_slots)
{
    uint64_t page = MODEL_HEAP + index * layout->page_bytes, record = model_alloc(64);
    model_put(page, record);
    if (layout->version == 30) { // its record is in a list, and has no size of slots
        model_put(record + 40, record + 40);
        model_put(record + 48, record + 40);
    } else {
        model_put_number(record, slot_bytes, 2);
    }
    model_put_number(record + (layout->version == 30 ? 0 : 2),
                     (layout->page_bytes - SMALL_SLOT) / slot_bytes - missing_slots, 2);
    model_put(record + layout->page_first_slot, page + SMALL_SLOT);
    return page + SMALL_SLOT;
}

static uint64_t fill_slot(uint64_t *next, unsigned slot_bytes, const uint64_t words[5])
{
    model_put_bytes(*next, words, SMALL_SLOT);
    return (*next += slot_bytes) - slot_bytes;
}

// The arguments are the first words of the slot: flags, class, and up to three more.
#define SMALL(builder, ...) fill_slot(&(builder)->next_small, SMALL_SLOT, (const uint64_t[5]){__VA_ARGS__})
#define LARGE(builder, ...) \
    fill_slot(&(builder)->next_large, LARGE_SLOT((builder)->layout), (const uint64_t[5]){__VA_ARGS__})

static uint64_t new_string(struct builder *builder, const char *text)
{
    bool old = builder->layout->version <= 31;
    uint64_t string =
        SMALL(builder, T_STRING | (old ? strlen(text) * USER_FLAG(2) : 0), builder->string, strlen(text));
    model_put_bytes(string + (old ? STRING_LENGTH : STRING_TEXT), text, strlen(text) + 1);
    return string;
}

// For Ruby 3.2: shape 1 has another variable, and NAMED_SHAPE adds the name to it.
static void add_shapes(void)
{
    uint64_t shapes = model_alloc(3 * 32), variable = model_alloc(WORD);
    for (uint64_t id = 1; id <= NAMED_SHAPE; id++) {
        model_put(shapes + id * 32 + 8, id == NAMED_SHAPE ? NAME_KEY : NAME_KEY + 0x10);
        model_put_number(shapes + id * 32 + 16, id, 4);
        model_put_number(shapes + id * 32 + 24, 1, 1); // it adds a variable
        model_put_number(shapes + id * 32 + 28, id - 1, 4);
    }
    model_put(variable, shapes);
    uint64_t function = model_export("rb_shape_get_shape_by_id", 16);
    model_set_number(model_put_load(function, "\x48\x8b\x05", variable), 0xc3, 1); // mov to %rax; ret
}

static void name_class(struct builder *builder, uint64_t class, const char *text)
{
    uint64_t name = new_string(builder, text);
    if (builder->layout->version <= 31) { // a table whose first entry has been deleted
        uint64_t extension = model_alloc(16), table = model_alloc(56), entries = model_alloc(48);
        model_put(class + 24, extension);
        model_put(extension + 8, table);
        model_put(table, 2 | 3 << 8); // room for four entries
        model_put(table + 40, 2);
        model_put(table + 48, entries);
        model_put_bytes(entries, (const uint64_t[]){UINT64_MAX, NAME_KEY, 0, 1, NAME_KEY, name}, 48);
    } else if (builder->layout->version == 32) {
        uint64_t values = model_alloc(2 * WORD);
        model_put(class, T_CLASS | NAMED_SHAPE << 32);
        model_put(class + 32, values);
        model_put(values + WORD, name);
    } else {
        model_put(class + 136, name);
    }
}

// `symbol` is "rb_c" and the name of the class.
static uint64_t export_class(struct builder *builder, uint64_t class, const char *symbol)
{
    name_class(builder, class, symbol + strlen("rb_c"));
    model_put(model_export(symbol, WORD), class);
    return class;
}

static uint64_t new_class(struct builder *builder, const char *symbol)
{
    return export_class(builder, LARGE(builder, T_CLASS, builder->class), symbol);
}

// One string and one array own their contents, and one of each shares another's.
static void add_strings_and_arrays(struct builder *builder)
{
    uint64_t shared = builder->layout->shared_flag, array = new_class(builder, "rb_cArray");
    uint64_t text = model_alloc(101), items = model_alloc(20 * WORD);
    uint64_t owner = SMALL(builder, T_STRING | STRING_ON_HEAP, builder->string, 60, text, 100);
    SMALL(builder, T_STRING | STRING_ON_HEAP | shared, builder->string, 60, text, owner);
    SMALL(builder, T_ARRAY | EMBEDDED, array, 0x7777, 0x7777);
    SMALL(builder, T_ARRAY, array, 3, 10, model_alloc(10 * WORD));
    uint64_t root = SMALL(builder, T_ARRAY | FROZEN, 0, 20, 1, items);
    SMALL(builder, T_ARRAY | shared, array, 19, root, items + WORD);
}

// Its table has 32 entries and 64 bins of a byte.
static void add_hash(struct builder *builder)
{
    uint64_t class = new_class(builder, "rb_cHash");
    uint64_t hash = LARGE(builder, T_HASH | HASH_IS_LARGE, class), table = hash + 24;
    if (!builder->layout->embeds_tables)
        model_put(hash + 16, table = model_alloc(56));
    model_put(table, 5 | 6 << 8);
    model_put(table + 24, model_alloc(64));
}

// Two Widgets, of which one has a singleton class that includes a module; an instance of a class with no
// name; and slots that hold no object of the program.
static void add_instances(struct builder *builder)
{
    uint64_t widget = new_class(builder, "rb_cWidget"), included = LARGE(builder, T_ICLASS, 0, widget);
    SMALL(builder, T_OBJECT | EMBEDDED, widget);
    uint64_t singleton = LARGE(builder, T_CLASS | builder->layout->singleton_flag, builder->class, included);
    SMALL(builder, T_OBJECT | EMBEDDED, singleton);
    uint64_t anonymous = LARGE(builder, T_CLASS, builder->class);
    SMALL(builder, T_OBJECT | EMBEDDED, anonymous);
    SMALL(builder, T_IMEMO, widget);
    SMALL(builder, T_NONE, widget);
    SMALL(builder, T_ZOMBIE, widget);
    SMALL(builder, T_MOVED, widget);
}

struct target *ruby_heap_model(unsigned minor, bool swap_heap)
{
    struct ruby_base base = ruby_base_model(minor, swap_heap);
    struct builder builder = {.layout = base.layout};
    builder.next_small = add_page(base.layout, 0, SMALL_SLOT, 0);
    builder.next_large = add_page(base.layout, 1, LARGE_SLOT(base.layout), 0);
    model_put(add_page(base.layout, 2, SMALL_SLOT, 1), T_OBJECT);
    add_shapes();
    builder.class = builder.next_large;
    LARGE(&builder, T_CLASS, builder.class);
    builder.string = LARGE(&builder, T_CLASS, builder.class);
    export_class(&builder, builder.class, "rb_cClass");
    export_class(&builder, builder.string, "rb_cString");
    new_class(&builder, "rb_cObject");
    new_class(&builder, "rb_cRational");
    add_strings_and_arrays(&builder);
    add_hash(&builder);
    add_instances(&builder);
    return base.target;
}
