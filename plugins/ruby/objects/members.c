#include "ruby/objects/members.h"

#include "ruby/objects/symbols.h"

#include <string.h>

#define SHAPE_ADDS_VARIABLE 1
#define SMALL_HASH_PAIRS 8
#define ENVIRONMENT_EXTRA_WORDS 2 // between the last local and where an environment's pointer points

#define STRUCT_HAS_NO_ROOM USER_FLAG(8) // from 4.0: for a pointer to its store

enum {
    CLASS_EXTENSION = 24, // this and the next two up to 3.1
    EXTENSION_INDEXES = 0,
    EXTENSION_VARIABLES = 8,
    CLASS_STORE = 40, // from 4.0
    SHAPE_KEY = 8,
    HASH_TABLE = 24, // where it is embedded
    HASH_PAIRS = 32,
};

struct class_layout {
    int super;
    int fields, field_bytes; // `fields` is 0 if they are in an extension
    int methods, constants;  // these and the caches count from the start of the fields
    int caches, cache_words;
};

static struct class_layout class_layout(const struct ruby_reader *reader)
{
    switch (reader->layout->version) {
    case 27:
        return (struct class_layout){16, 0, 96, 16, 24, 32, 1};
    case 30:
        return (struct class_layout){16, 0, 104, 16, 24, 32, 2};
    case 31:
        return (struct class_layout){16, 0, 112, 16, 24, 32, 3};
    case 32:
        return (struct class_layout){16, 32, 112, -8, 8, 16, 3};
    case 33:
    case 34:
        return (struct class_layout){16, 32, 128, -8, 8, 16, 3};
    default:
        return (struct class_layout){32, 32, 128, 16, 24, 32, 3};
    }
}

struct range ruby_class_fields(struct ruby_reader *reader, uint64_t klass)
{
    struct class_layout layout = class_layout(reader);
    uint64_t start =
        layout.fields ? klass + (uint64_t)layout.fields : ruby_word(reader, klass + CLASS_EXTENSION);
    return (struct range){start, start + (uint64_t)layout.field_bytes};
}

static uint64_t class_field(struct ruby_reader *reader, uint64_t klass, int offset)
{
    return ruby_class_fields(reader, klass).start + (uint64_t)offset;
}

struct range ruby_class_caches(struct ruby_reader *reader, uint64_t klass)
{
    uint64_t start = class_field(reader, klass, class_layout(reader).caches);
    return (struct range){start, start + WORD * (uint64_t)class_layout(reader).cache_words};
}

uint64_t ruby_class_constants(struct ruby_reader *reader, uint64_t klass)
{
    return ruby_word(reader, class_field(reader, klass, class_layout(reader).constants));
}

uint64_t ruby_class_methods(struct ruby_reader *reader, uint64_t klass)
{
    return ruby_word(reader, class_field(reader, klass, class_layout(reader).methods));
}

uint64_t ruby_class_super(struct ruby_reader *reader, uint64_t klass)
{
    return ruby_word(reader, klass + (uint64_t)class_layout(reader).super);
}

uint64_t ruby_variable_store(struct ruby_reader *reader, const struct ruby_object *object)
{
    uint64_t flags = object->words[0];
    if (reader->layout->version < 40)
        return 0;
    if (ruby_is_namespace(object))
        return object->words[CLASS_STORE / WORD];
    if (!ruby_has_generic_variables(reader, object))
        return 0;
    if (object->type == T_DATA && flags & DATA_HAS_TYPE)
        return object->words[2];
    if (object->type != T_STRUCT || flags & STRUCT_HAS_NO_ROOM)
        return (uint64_t)map_get(&reader->generic, object->address);
    uint64_t count = (flags & reader->layout->struct_embedded_flags) / USER_FLAG(1);
    return count ? ruby_word(reader, object->address + (2 + count) * WORD) : object->words[4];
}

struct shape {
    uint64_t count, type, parent; // `count` is of variables
};

static struct shape read_shape(struct ruby_reader *reader, uint64_t shape)
{
    struct space *space = &reader->space;
    if (reader->layout->version >= 40)
        return (struct shape){space_number(space, shape + 28, 2), space_number(space, shape + 32, 1),
                              space_number(space, shape + 24, 4)};
    return (struct shape){space_number(space, shape + 16, 4), space_number(space, shape + 24, 1),
                          space_number(space, shape + 28, 4)};
}

uint64_t ruby_real_class(struct ruby_reader *reader, uint64_t klass)
{
    for (int steps = 0; steps < CHAIN_MAX; steps++, klass = ruby_class_super(reader, klass)) {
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
    uint64_t shape = ruby_shape(reader, flags), count = read_shape(reader, shape).count;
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
    if (reader->layout->version <= 31)
        offer_all(visits, MEMBER_VARIABLE,
                  slot[0] & EMBEDDED ? cursor_on_words(reader, inside, room)
                                     : cursor_on_words(reader, slot[3], (uint32_t)slot[2]));
    else if (ruby_embeds_variables(reader, slot[0]) && ruby_shape(reader, slot[0]))
        offer_by_shape(visits, slot[0], inside, room);
    else
        offer_by_shape(visits, slot[0], slot[2], UINT64_MAX);
}

static void offer_stored_variables(struct visits *visits, const struct ruby_object *object)
{
    struct ruby_object store;
    if (ruby_object_read(visits->reader, ruby_variable_store(visits->reader, object), &store) &&
        ruby_is_variable_store(visits->reader, &store))
        offer_own_variables(visits, &store);
}

// The record has a count and the values, or just a table.
static void offer_generic_variables(struct visits *visits, const struct ruby_object *object)
{
    struct ruby_reader *reader = visits->reader;
    uint64_t record = (uint64_t)map_get(&reader->generic, object->address), head = ruby_word(reader, record);
    if (reader->layout->version >= 40)
        offer_stored_variables(visits, object);
    else if (reader->layout->version >= 33 && !ruby_shape(reader, object->words[0]))
        offer_table_of_variables(visits, head);
    else
        offer_all(visits, MEMBER_VARIABLE, cursor_on_words(reader, record + WORD, (uint32_t)head));
}

static void offer_namespace(struct visits *visits, const struct ruby_object *object)
{
    struct ruby_reader *reader = visits->reader;
    uint64_t fields = ruby_class_fields(reader, object->address).start;
    if (reader->layout->version <= 31)
        offer_table_of_variables(visits, ruby_word(reader, fields + EXTENSION_VARIABLES));
    else if (reader->layout->version >= 40)
        offer_stored_variables(visits, object);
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
    else if (ruby_has_generic_variables(reader, object))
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
    uint64_t address = ruby_shape(reader, flags);
    for (int steps = 0; steps < CHAIN_MAX; steps++) {
        struct shape shape = read_shape(reader, address);
        if (shape.count <= index)
            break;
        if (shape.count == index + 1 && shape.type == SHAPE_ADDS_VARIABLE)
            return ruby_word(reader, address + SHAPE_KEY);
        address = ruby_shape(reader, shape.parent << 32);
    }
    return 0;
}

static uint64_t id_by_class(struct ruby_reader *reader, uint64_t klass, uint64_t index)
{
    uint64_t fields = ruby_class_fields(reader, ruby_real_class(reader, klass)).start;
    cursor_each (entry, cursor_on_st_table(reader, ruby_word(reader, fields + EXTENSION_INDEXES)))
        if ((reader->layout->version == 27 ? entry.value : space_number(&reader->space, entry.value, 4)) ==
            index)
            return entry.key;
    return 0;
}

uint64_t ruby_member_serial(struct ruby_reader *reader, const struct ruby_object *object,
                            struct member member)
{
    if (member.kind != MEMBER_VARIABLE)
        return member.kind < MEMBER_FIELD ? member.key : 0;
    if (reader->layout->version <= 31)
        return ruby_serial(id_by_class(reader, ruby_class_of(object), member.key));
    uint64_t store = ruby_variable_store(reader, object);
    return ruby_serial(id_by_shape(reader, store ? ruby_word(reader, store) : object->words[0], member.key));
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
        klass = ruby_class_super(reader, klass);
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
