#include "ruby/objects/slots.h"

#include "base/progress.h"

#define STRING_NOT_OWNED USER_FLAG(18)
#define ARRAY_IS_ROOT USER_FLAG(12) // in 3.4; in 3.1 a root is known by being frozen
#define BIGNUM_EMBEDDED USER_FLAG(2)
#define HAS_GENERIC_VARIABLES (1U << 10) // before 4.0

// From 4.0.
#define VARIABLES_ON_HEAP USER_FLAG(4)
#define STORE_MASK (15 * USER_FLAG(0) | T_MASK)
#define STORE_FLAGS (13 * USER_FLAG(0) | T_IMEMO)
#define SHAPE_INDEX_MASK 0x7ffff // the other bits of a shape's id are flags
#define SHAPE_IS_COMPLEX (1U << 27)

enum {
    HASH_TABLE = 24, // where it is embedded
    SMALL_TABLE_BYTES = 128,
    DIGIT_BYTES = 4,
    SHAPE_CAPACITY = 20,
    NEW_SHAPE_CAPACITY = 30, // from 4.0, in two bytes
};

bool ruby_slot_read(struct ruby_reader *reader, uint64_t address, uint64_t slot_bytes,
                    struct ruby_object *object)
{
    *object = (struct ruby_object){.address = address, .slot_bytes = slot_bytes};
    space_read(&reader->space, address, object->words, MIN(slot_bytes, sizeof object->words));
    object->type = object->words[0] & T_MASK;
    return object->type != T_NONE && object->type != T_ZOMBIE && object->type != T_MOVED;
}

bool ruby_object_read(struct ruby_reader *reader, uint64_t address, struct ruby_object *object)
{
    struct ruby_page page = {.address = round_down(address, reader->layout->page_bytes)};
    if (address % WORD || !ruby_page_read(reader->layout, &reader->space, &page))
        return false;
    uint64_t offset = address - page.address - page.first;
    return offset % page.slot_bytes == 0 && offset / page.slot_bytes < page.slots &&
           ruby_slot_read(reader, address, page.slot_bytes, object);
}

struct walk {
    struct ruby_reader *reader;
    struct heap_visitor visitor;
    bool found;
};

static void walk_page(void *context, const struct ruby_page *page)
{
    struct walk *walk = context;
    struct ruby_object object;
    if (walk->visitor.page)
        walk->visitor.page(walk->visitor.context, page);
    for (uint64_t i = 0, at = page->address + page->first; i < page->slots; i++, at += page->slot_bytes) {
        if (!ruby_slot_read(walk->reader, at, page->slot_bytes, &object))
            continue;
        walk->found = true;
        walk->visitor.object(walk->visitor.context, &object);
    }
}

bool ruby_heap_walk(struct ruby_reader *reader, struct heap_visitor visitor, struct error *err)
{
    struct walk walk = {reader, visitor, false};
    ruby_pages_each(reader->layout, &reader->space, walk_page, &walk);
    if (progress_cancelled())
        return error_cancelled(err);
    return walk.found || error_set(err, "this build of Ruby keeps its heap in a way that we do not know");
}

bool ruby_has_generic_variables(const struct ruby_reader *reader, const struct ruby_object *object)
{
    if (object->type <= T_MODULE || object->type >= T_IMEMO)
        return false;
    return reader->layout->version >= 40 ? object->words[0] >> 32 & (SHAPE_INDEX_MASK | SHAPE_IS_COMPLEX)
                                         : object->words[0] & HAS_GENERIC_VARIABLES;
}

bool ruby_is_variable_store(const struct ruby_reader *reader, const struct ruby_object *object)
{
    return reader->layout->version >= 40 && (object->words[0] & STORE_MASK) == STORE_FLAGS;
}

bool ruby_embeds_variables(const struct ruby_reader *reader, uint64_t flags)
{
    return reader->layout->version >= 40 ? !(flags & VARIABLES_ON_HEAP) : flags & EMBEDDED;
}

uint64_t ruby_shape(const struct ruby_reader *reader, uint64_t flags)
{
    const struct ruby_layout *layout = reader->layout;
    uint64_t id = flags >> 32;
    if (!reader->shapes || (layout->version >= 40 ? id & SHAPE_IS_COMPLEX : id == layout->complex_shape))
        return 0;
    return reader->shapes + (layout->version >= 40 ? id & SHAPE_INDEX_MASK : id) * layout->shape_bytes;
}

static struct ruby_buffers outer_table(struct space *space, uint64_t table)
{
    if (!st_table_buffer_bytes(space_word(space, table), false)) // it may be newer than our copy of its page
        space_forget(space, table, ST_TABLE_BYTES);
    uint64_t bins = space_word(space, table + ST_TABLE_BINS);
    return (struct ruby_buffers){ST_TABLE_BYTES + st_table_buffer_bytes(space_word(space, table), bins),
                                 {table, bins, space_word(space, table + ST_TABLE_ENTRIES)}};
}

static struct ruby_buffers hash_buffers(struct ruby_reader *reader, const uint64_t *slot)
{
    bool large = slot[0] & HASH_IS_LARGE;
    if (!reader->layout->embeds_tables)
        return large ? outer_table(&reader->space, slot[2])
                     : (struct ruby_buffers){slot[2] ? SMALL_TABLE_BYTES : 0, {slot[2]}};
    const uint64_t *table = slot + HASH_TABLE / WORD;
    uint64_t bins = table[ST_TABLE_BINS / WORD];
    return (struct ruby_buffers){large ? st_table_buffer_bytes(table[0], bins) : 0,
                                 {bins, table[ST_TABLE_ENTRIES / WORD]}};
}

// Early in 3.2 the table of a complex object was one of IDs, and later an st_table.
static struct ruby_buffers variable_buffers(struct ruby_reader *reader, const uint64_t *slot)
{
    uint64_t shape = ruby_shape(reader, slot[0]);
    if (reader->shapes && !shape) {
        struct cursor ids = cursor_on_id_table(reader, slot[2]);
        return st_table_buffer_bytes(ruby_word(reader, slot[2]), false)
                   ? outer_table(&reader->space, slot[2])
                   : (struct ruby_buffers){ID_TABLE_ITEMS + WORD + 2 * WORD * ids.count,
                                           {slot[2], ids.items}};
    }
    if (ruby_embeds_variables(reader, slot[0]))
        return (struct ruby_buffers){0};
    if (reader->layout->version >= 40)
        return (struct ruby_buffers){WORD * space_number(&reader->space, shape + NEW_SHAPE_CAPACITY, 2),
                                     {slot[2]}};
    if (reader->layout->version <= 31)
        return (struct ruby_buffers){WORD * (uint32_t)slot[2], {slot[3]}};
    return (struct ruby_buffers){WORD * space_number(&reader->space, shape + SHAPE_CAPACITY, 4), {slot[2]}};
}

// Words 2 to 4 are the length, text and room of a string; the length, room and items of an array.
static struct ruby_buffers find_buffers(struct ruby_reader *reader, const struct ruby_object *object)
{
    const struct ruby_layout *layout = reader->layout;
    const uint64_t *slot = object->words;
    uint64_t flags = slot[0];
    switch (object->type) {
    case T_STRING:
        return (struct ruby_buffers){
            flags & STRING_ON_HEAP && !(flags & (layout->shared_flag | STRING_NOT_OWNED)) ? slot[4] + 1 : 0,
            {slot[3]}};
    case T_ARRAY: // one that others share counts them in place of its room
        return (struct ruby_buffers){
            flags & (EMBEDDED | layout->shared_flag) ? 0 : WORD * MAX(slot[2], slot[3]), {slot[4]}};
    case T_HASH:
        return hash_buffers(reader, slot);
    case T_STRUCT:
        return (struct ruby_buffers){flags & layout->struct_embedded_flags ? 0 : WORD * slot[2], {slot[3]}};
    case T_BIGNUM:
        return (struct ruby_buffers){flags & BIGNUM_EMBEDDED ? 0 : DIGIT_BYTES * slot[2], {slot[3]}};
    case T_OBJECT:
        return variable_buffers(reader, slot);
    default:
        return ruby_is_variable_store(reader, object) ? variable_buffers(reader, slot)
                                                      : (struct ruby_buffers){0};
    }
}

struct ruby_buffers ruby_buffers_of(struct ruby_reader *reader, struct ruby_object *object)
{
    struct ruby_buffers buffers = find_buffers(reader, object);
    if (buffers.bytes >= DOUBTFUL_BYTES) {
        space_forget(&reader->space, object->address, object->slot_bytes);
        if (object->type == T_HASH && !reader->layout->embeds_tables)
            space_forget(&reader->space, object->words[2], ST_TABLE_BYTES);
        ruby_slot_read(reader, object->address, object->slot_bytes, object);
        buffers = find_buffers(reader, object);
    }
    return buffers.bytes && buffers.bytes < reader->buffer_limit ? buffers // else it may be half made
                                                                 : (struct ruby_buffers){0};
}

uint64_t ruby_class_of(const struct ruby_object *object)
{
    return object->type >= T_IMEMO || object->type == T_NONE ? 0 : object->words[OBJECT_CLASS / WORD];
}

// To share its contents, as after `shift` or `dup`, an Array or String can hand them to a root that has no
// class. The root is the VM's, but the contents are still the program's.
uint64_t ruby_class_of_contents(const struct ruby_reader *reader, const struct ruby_object *object)
{
    uint64_t klass = ruby_class_of(object);
    if (!klass && object->type == T_ARRAY && object->words[0] & (FROZEN | ARRAY_IS_ROOT))
        return reader->array_class;
    if (!klass && object->type == T_STRING && object->words[0] & FROZEN)
        return reader->string_class;
    return klass;
}

struct cursor ruby_array_items(struct ruby_reader *reader, const struct ruby_object *array)
{
    if (!(array->words[0] & EMBEDDED))
        return cursor_on_words(reader, array->words[4], array->words[2]);
    uint64_t count = array->words[0] / USER_FLAG(3) & (reader->layout->version <= 31 ? 3 : 127);
    return cursor_on_words(reader, array->address + 2 * WORD, MIN(count, array->slot_bytes / WORD - 2));
}

uint64_t ruby_array_item(struct ruby_reader *reader, uint64_t value, uint64_t index)
{
    struct ruby_object array;
    if (!ruby_object_read(reader, value, &array) || array.type != T_ARRAY)
        return 0;
    struct cursor items = ruby_array_items(reader, &array);
    return index < items.count ? ruby_word(reader, items.items + index * WORD) : 0;
}

char *ruby_text(struct ruby_reader *reader, uint64_t value, size_t limit)
{
    uint64_t words[4];
    if (value % WORD || !space_read(&reader->space, value, words, sizeof words) ||
        (words[0] & T_MASK) != T_STRING)
        return NULL;
    struct ruby_text text = ruby_text_of(reader->layout, value, words);
    return space_string(&reader->space, text.bytes, MIN(text.size, limit));
}
