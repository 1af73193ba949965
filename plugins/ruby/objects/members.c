#include "ruby/objects/members.h"

#include "ruby/objects/symbols.h"

#include <string.h>

#define SHAPE_ADDS_VARIABLE 1
#define SMALL_HASH_PAIRS 8
#define ENVIRONMENT_EXTRA_WORDS 2 // between the last local and where an environment's pointer points

enum {
    CLASS_SUPER = 16,
    CLASS_METHODS = 24, // this and the next two from 3.2
    CLASS_FIELDS = 32,
    FIELDS_CONSTANTS = 8,
    CLASS_EXTENSION = 24, // this and the next four in 3.1
    EXTENSION_INDEXES = 0,
    EXTENSION_VARIABLES = 8,
    EXTENSION_METHODS = 16,
    EXTENSION_CONSTANTS = 24,
    SHAPE_KEY = 8,
    SHAPE_COUNT = 16,
    SHAPE_TYPE = 24,
    SHAPE_PARENT = 28,
    HASH_TABLE = 24, // where it is embedded
    HASH_PAIRS = 32,
};

struct range ruby_class_fields(struct ruby_reader *reader, uint64_t klass)
{
    unsigned minor = reader->layout->minor;
    uint64_t start = minor == 1 ? ruby_word(reader, klass + CLASS_EXTENSION) : klass + CLASS_FIELDS;
    return (struct range){start, start + (minor <= 2 ? 112 : 128)};
}

uint64_t ruby_class_constants(struct ruby_reader *reader, uint64_t klass)
{
    return ruby_word(reader, ruby_class_fields(reader, klass).start +
                                 (reader->layout->minor == 1 ? EXTENSION_CONSTANTS : FIELDS_CONSTANTS));
}

uint64_t ruby_class_methods(struct ruby_reader *reader, uint64_t klass)
{
    return ruby_word(reader, reader->layout->minor == 1
                                 ? ruby_class_fields(reader, klass).start + EXTENSION_METHODS
                                 : klass + CLASS_METHODS);
}

uint64_t ruby_real_class(struct ruby_reader *reader, uint64_t klass)
{
    for (int steps = 0; steps < CHAIN_MAX; steps++, klass = ruby_word(reader, klass + CLASS_SUPER)) {
        uint64_t flags = ruby_word(reader, klass);
        if ((flags & T_MASK) == T_CLASS && !(flags & reader->layout->singleton_flag))
            return klass;
        if ((flags & T_MASK) != T_CLASS && (flags & T_MASK) != T_ICLASS)
            break;
    }
    return 0;
}

struct visits {
    struct ruby_reader *reader;
    member_visitor *visit;
    void *context;
    bool ended;
};

static bool offer(struct visits *visits, enum member_kind kind, uint64_t key, uint64_t value)
{
    visits->ended = visits->ended || !visits->visit(visits->context, (struct member){kind, key, value});
    return !visits->ended;
}

static void offer_all(struct visits *visits, enum member_kind kind, struct cursor item)
{
    while (cursor_next(&item) && offer(visits, kind, item.key, item.value))
        continue;
}

// Early in 3.2 such a table was one of IDs.
static void offer_table_of_variables(struct visits *visits, uint64_t table)
{
    if (!st_table_buffer_bytes(ruby_word(visits->reader, table), false))
        offer_all(visits, MEMBER_NAMED_VARIABLE, cursor_on_id_table(visits->reader, table));
    cursor_each (entry, cursor_on_st_table(visits->reader, table))
        if (!offer(visits, MEMBER_NAMED_VARIABLE, ruby_serial(entry.key), entry.value))
            return;
}

// `values` is a table if the shape says so.
static void offer_by_shape(struct visits *visits, uint64_t flags, uint64_t values, uint64_t limit)
{
    struct ruby_reader *reader = visits->reader;
    uint64_t shape = ruby_shape(reader, flags), count = space_number(&reader->space, shape + SHAPE_COUNT, 4);
    if (shape)
        offer_all(visits, MEMBER_VARIABLE, cursor_on_words(reader, values, MIN(count, limit)));
    else
        offer_table_of_variables(visits, values);
}

static void offer_own_variables(struct visits *visits, const struct ruby_object *object)
{
    struct ruby_reader *reader = visits->reader;
    const uint64_t *slot = object->words;
    uint64_t inside = object->address + 2 * WORD, room = object->slot_bytes / WORD - 2;
    if (reader->layout->minor == 1)
        offer_all(visits, MEMBER_VARIABLE,
                  slot[0] & EMBEDDED ? cursor_on_words(reader, inside, room)
                                     : cursor_on_words(reader, slot[3], (uint32_t)slot[2]));
    else if (slot[0] & EMBEDDED && ruby_shape(reader, slot[0]))
        offer_by_shape(visits, slot[0], inside, room);
    else
        offer_by_shape(visits, slot[0], slot[2], UINT64_MAX);
}

// The record has a count and the values, or just a table.
static void offer_generic_variables(struct visits *visits, const struct ruby_object *object)
{
    struct ruby_reader *reader = visits->reader;
    uint64_t record = (uint64_t)map_get(&reader->generic, object->address), head = ruby_word(reader, record);
    if (reader->layout->minor >= 3 && !ruby_shape(reader, object->words[0]))
        offer_table_of_variables(visits, head);
    else
        offer_all(visits, MEMBER_VARIABLE, cursor_on_words(reader, record + WORD, (uint32_t)head));
}

static void offer_namespace(struct visits *visits, const struct ruby_object *object)
{
    struct ruby_reader *reader = visits->reader;
    uint64_t fields = ruby_class_fields(reader, object->address).start;
    if (reader->layout->minor == 1)
        offer_table_of_variables(visits, ruby_word(reader, fields + EXTENSION_VARIABLES));
    else
        offer_by_shape(visits, object->words[0], ruby_word(reader, fields), UINT64_MAX);
    cursor_each (constant, cursor_on_id_table(reader, ruby_class_constants(reader, object->address)))
        if (!offer(visits, MEMBER_CONSTANT, constant.key, ruby_word(reader, constant.value + CONSTANT_VALUE)))
            return;
}

static void offer_hash(struct visits *visits, const struct ruby_object *hash)
{
    struct ruby_reader *reader = visits->reader;
    bool embedded = reader->layout->embeds_tables;
    uint64_t bound = MIN(hash->words[0] / USER_FLAG(8) & 15, SMALL_HASH_PAIRS);
    struct cursor pair =
        hash->words[0] & HASH_IS_LARGE
            ? cursor_on_st_table(reader, embedded ? hash->address + HASH_TABLE : hash->words[2])
            : cursor_on_pairs(reader, embedded ? hash->address + HASH_PAIRS : hash->words[2], bound);
    for (uint64_t index = 0; !visits->ended && cursor_next(&pair); index++) {
        offer(visits, MEMBER_KEY, index, pair.key);
        offer(visits, MEMBER_VALUE, index, pair.value);
    }
    uint64_t fallback = hash->words[embedded ? 2 : 3];
    if (fallback != reader->layout->nil)
        offer(visits, MEMBER_DEFAULT, 0, fallback);
}

static void offer_fields(struct visits *visits, const struct ruby_object *object)
{
    uint64_t count = (object->words[0] & visits->reader->layout->struct_embedded_flags) / USER_FLAG(1);
    offer_all(visits, MEMBER_FIELD,
              count ? cursor_on_words(visits->reader, object->address + 2 * WORD, count)
                    : cursor_on_words(visits->reader, object->words[3], object->words[2]));
}

// Words 1 to 4 are the code, the pointer that frames use, the values and their number.
static void offer_locals(struct visits *visits, const struct ruby_object *environment)
{
    struct ruby_reader *reader = visits->reader;
    uint64_t body = ruby_word(reader, environment->words[1] + CODE_BODY);
    uint64_t count = space_number(&reader->space, body + reader->layout->body_local_count, 4);
    uint64_t names = ruby_word(reader, body + reader->layout->body_locals);
    uint64_t first = environment->words[2] - (ENVIRONMENT_EXTRA_WORDS + count) * WORD;
    cursor_each (local, cursor_on_words(reader, first, count < (uint32_t)environment->words[4] ? count : 0))
        if (!offer(visits, MEMBER_LOCAL, ruby_serial(ruby_word(reader, names + local.key * WORD)),
                   local.value))
            return;
}

void ruby_members_each(struct ruby_reader *reader, const struct ruby_object *object, member_visitor *visit,
                       void *context)
{
    struct visits visits = {reader, visit, context, false};
    uint64_t flags = object->words[0];
    bool shares = flags & reader->layout->shared_flag;
    if (object->type == T_OBJECT)
        offer_own_variables(&visits, object);
    else if (ruby_is_namespace(object))
        offer_namespace(&visits, object);
    else if (flags & HAS_GENERIC_VARIABLES && object->type != T_IMEMO)
        offer_generic_variables(&visits, object);

    if (object->type == T_STRING && flags & STRING_ON_HEAP && shares)
        offer(&visits, MEMBER_SHARED, 0, object->words[4]);
    else if (object->type == T_ARRAY && !(flags & EMBEDDED) && shares)
        offer(&visits, MEMBER_SHARED, 0, object->words[3]);
    else if (object->type == T_ARRAY)
        offer_all(&visits, MEMBER_ITEM, ruby_array_items(reader, object));
    else if (object->type == T_HASH)
        offer_hash(&visits, object);
    else if (object->type == T_STRUCT)
        offer_fields(&visits, object);
    else if (ruby_is_imemo(flags, IMEMO_ENVIRONMENT))
        offer_locals(&visits, object);
}

static uint64_t id_by_shape(struct ruby_reader *reader, uint64_t flags, uint64_t index)
{
    struct space *space = &reader->space;
    uint64_t shape = ruby_shape(reader, flags);
    for (int steps = 0; steps < CHAIN_MAX; steps++) {
        uint64_t count = space_number(space, shape + SHAPE_COUNT, 4);
        if (count <= index)
            break;
        if (count == index + 1 && space_number(space, shape + SHAPE_TYPE, 1) == SHAPE_ADDS_VARIABLE)
            return ruby_word(reader, shape + SHAPE_KEY);
        shape = ruby_shape(reader, space_number(space, shape + SHAPE_PARENT, 4) << 32);
    }
    return 0;
}

static uint64_t id_by_class(struct ruby_reader *reader, uint64_t klass, uint64_t index)
{
    uint64_t fields = ruby_class_fields(reader, ruby_real_class(reader, klass)).start;
    cursor_each (entry, cursor_on_st_table(reader, ruby_word(reader, fields + EXTENSION_INDEXES)))
        if (space_number(&reader->space, entry.value, 4) == index)
            return entry.key;
    return 0;
}

uint64_t ruby_member_serial(struct ruby_reader *reader, const struct ruby_object *object,
                            struct member member)
{
    if (member.kind != MEMBER_VARIABLE)
        return member.kind < MEMBER_FIELD ? member.key : 0;
    return ruby_serial(reader->layout->minor == 1 ? id_by_class(reader, ruby_class_of(object), member.key)
                                                  : id_by_shape(reader, object->words[0], member.key));
}

struct variable_search {
    struct ruby_reader *reader;
    const struct ruby_object *object;
    const char *name;
    uint64_t value;
};

static bool compare_name(void *context, struct member member)
{
    struct variable_search *search = context;
    if (member.kind > MEMBER_NAMED_VARIABLE) // variables come first
        return false;
    scoped_free char *name =
        ruby_serial_name(search->reader, ruby_member_serial(search->reader, search->object, member));
    if (name && strcmp(name, search->name) == 0)
        search->value = member.value;
    return !search->value;
}

uint64_t ruby_variable(struct ruby_reader *reader, const struct ruby_object *object, const char *name)
{
    struct variable_search search = {reader, object, name, 0};
    ruby_members_each(reader, object, compare_name, &search);
    return search.value;
}

static char *field_name(struct ruby_reader *reader, uint64_t klass, uint64_t index)
{
    struct ruby_object ancestor;
    uint64_t names = 0;
    for (int steps = 0; steps < CHAIN_MAX && !names && ruby_object_read(reader, klass, &ancestor); steps++) {
        names = ancestor.type == T_CLASS ? ruby_variable(reader, &ancestor, "__members__") : 0;
        klass = ancestor.words[CLASS_SUPER / WORD];
    }
    return ruby_symbol_name(reader, ruby_array_item(reader, names, index));
}

char *ruby_member_name(struct ruby_reader *reader, const struct ruby_object *object, struct member member)
{
    switch (member.kind) {
    case MEMBER_FIELD:
        return field_name(reader, ruby_class_of(object), member.key);
    case MEMBER_ITEM:
        return xasprintf("[%lu]", member.key);
    case MEMBER_KEY:
        return xasprintf("[key %lu]", member.key);
    case MEMBER_VALUE:
        return xasprintf("[value %lu]", member.key);
    case MEMBER_DEFAULT:
        return xstrdup("(default)");
    case MEMBER_SHARED:
        return xstrdup("(contents)");
    default:
        return ruby_serial_name(reader, ruby_member_serial(reader, object, member));
    }
}
