#include "ruby/graph/edges.h"

#include "ruby/graph/nodes.h"
#include "ruby/graph/owners.h"
#include "ruby/graph/search.h"
#include "ruby/graph/threads.h"
#include "ruby/graph/variables.h"

#include <string.h>

#define DATA_IS_EMBEDDED 2 // in the word that is 1 for data that has a type
#define TYPE_IS_EMBEDDED 1 // from 4.0, in the pointer to the type
#define ENVIRONMENT_IS_OUTERMOST 2
#define BLOCK_LOCALS 8 // in a Proc or a Binding
#define TYPE_MARK_FUNCTION 8
#define TYPE_NAME_MAX 24
#define HANDLER_BYTES 32

enum data_kind {
    DATA_OTHER = 1,
    DATA_WITHOUT_REFERENCES,
    DATA_BLOCK,
    DATA_THREAD,
    DATA_FIBER,
    DATA_WEAK_MAP,
    DATA_VM, // it is searched last, from the variable that points at it
};

static enum data_kind kind_of_type(struct ruby_reader *reader, uint64_t type)
{
    static const struct {
        const char *name;
        enum data_kind kind;
    } kinds[] = {{"proc", DATA_BLOCK},
                 {"binding", DATA_BLOCK},
                 {"VM/thread", DATA_THREAD},
                 {"fiber", DATA_FIBER},
                 {"weakmap", DATA_WEAK_MAP},
                 {"VM", DATA_VM},
                 {"VM/concurrent_set", DATA_WITHOUT_REFERENCES}};
    scoped_free char *name = space_string(&reader->space, ruby_word(reader, type), TYPE_NAME_MAX);
    for (size_t i = 0; name && i < COUNT_OF(kinds); i++)
        if (strcmp(name, kinds[i].name) == 0)
            return kinds[i].kind;
    return ruby_word(reader, type + TYPE_MARK_FUNCTION) ? DATA_OTHER : DATA_WITHOUT_REFERENCES;
}

// 0 if it has none. Words 2 and 3 are then the functions that mark and free. Else they are the type and a
// flag, or from 4.0 a store and the type.
static uint64_t type_of(const struct build *build, const struct ruby_object *data)
{
    if (build->reader.layout->version >= 40)
        return data->words[0] & DATA_HAS_TYPE ? data->words[3] & ~(uint64_t)TYPE_IS_EMBEDDED : 0;
    return (data->words[3] & ~(uint64_t)DATA_IS_EMBEDDED) == 1 ? data->words[2] : 0;
}

static bool is_embedded(const struct build *build, const struct ruby_object *data)
{
    return type_of(build, data) &&
           data->words[3] & (build->reader.layout->version >= 40 ? TYPE_IS_EMBEDDED : DATA_IS_EMBEDDED);
}

static enum data_kind kind_of_data(struct build *build, const struct ruby_object *data)
{
    uint64_t type = type_of(build, data);
    if (!type)
        return data->words[2] ? DATA_OTHER : DATA_WITHOUT_REFERENCES;
    uintptr_t kind = (uintptr_t)map_get(&build->data_kinds, type);
    if (!kind)
        map_put(&build->data_kinds, type, (void *)(kind = kind_of_type(&build->reader, type)));
    return (enum data_kind)kind;
}

// The C structure that the object points at, or 0.
static uint64_t structure_of(struct build *build, const struct ruby_object *object)
{
    if (object->type == T_DATA)
        return is_embedded(build, object) || kind_of_data(build, object) == DATA_VM
                   ? 0
                   : object->words[DATA_POINTER / WORD];
    bool has_one =
        object->type == T_FILE || object->type == T_REGEXP || ruby_is_imemo(object->words[0], IMEMO_CODE);
    return has_one ? object->words[2] : 0;
}

static void claim_id_table(struct build *build, uint32_t node, uint64_t table)
{
    owners_claim_known(build, node, table);
    owners_claim_known(build, node, ruby_word(&build->reader, table + ID_TABLE_ITEMS));
}

// Its tables hold nothing, so no stale pointer may lead a search into them.
static void claim_weak_tables(struct build *build, uint32_t node, uint64_t map)
{
    struct ruby_reader *reader = &build->reader;
    cursor_each (table, cursor_on_words(reader, map, reader->layout->version <= 32 ? 2 : 1)) {
        owners_claim_known(build, node, table.value);
        owners_claim_known(build, node, ruby_word(reader, table.value + ST_TABLE_BINS));
        owners_claim_known(build, node, ruby_word(reader, table.value + ST_TABLE_ENTRIES));
        cursor_each (entry, cursor_on_st_table(reader, table.value)) {
            owners_claim_known(build, node, entry.key);
            owners_claim_known(build, node, entry.value);
        }
    }
}

// The address of what C code sees.
static uint64_t data_of(struct build *build, const struct ruby_object *data)
{
    return is_embedded(build, data) ? data->address + DATA_POINTER : structure_of(build, data);
}

void ruby_edges_prepare(struct build *build, uint32_t node, const struct ruby_object *object)
{
    struct ruby_reader *reader = &build->reader;
    uint64_t structure = structure_of(build, object);
    search_reserve(build, node, structure);
    if (object->type == T_DATA && kind_of_data(build, object) == DATA_THREAD)
        ruby_threads_note(build, object, structure);
    if (object->type == T_DATA && kind_of_data(build, object) == DATA_WEAK_MAP)
        claim_weak_tables(build, node, data_of(build, object));
    if (ruby_is_imemo(object->words[0], IMEMO_ENVIRONMENT))
        owners_claim_known(build, node, object->words[3]);
    if (ruby_is_namespace(object)) {
        claim_id_table(build, node, ruby_class_methods(reader, object->address));
        claim_id_table(build, node, ruby_class_constants(reader, object->address));
    }
}

// A slot is the smallest that fits, so its first half is in use. The rest may be left from an earlier object.
static void search_embedded(struct build *build, uint32_t node, const struct ruby_object *data,
                            enum search_mode mode)
{
    uint64_t start = data->address + DATA_POINTER,
             half = MAX(start, data->address + data->slot_bytes / 2 / WORD * WORD + WORD);
    search_range(build, node, (struct range){start, half}, mode);
    search_range(build, node, (struct range){half, data->address + data->slot_bytes}, MAX(mode, SEARCH_WEAK));
}

static void add_data(struct build *build, uint32_t node, const struct ruby_object *data)
{
    struct ruby_reader *reader = &build->reader;
    enum data_kind kind = kind_of_data(build, data);
    uint64_t structure = data_of(build, data);
    enum search_mode mode = kind == DATA_WITHOUT_REFERENCES || kind == DATA_WEAK_MAP ? SEARCH_SIZE_ONLY
                            : kind == DATA_FIBER || kind == DATA_THREAD              ? SEARCH_WEAK
                                                                                     : SEARCH_STRONG;
    if (kind == DATA_BLOCK)
        nodes_refer_to_word(build, node,
                            ruby_threads_environment(reader, ruby_word(reader, structure + BLOCK_LOCALS)), 0);
    if (kind == DATA_FIBER)
        ruby_threads_add_fiber(build, node, structure);
    if (is_embedded(build, data))
        search_embedded(build, node, data, mode);
    else
        search_structure(build, node, structure, mode);
}

// After the locals come the method, the outer environment or the block, and flags, which `pointer` points at.
static void add_environment(struct build *build, uint32_t node, const struct ruby_object *environment)
{
    struct ruby_reader *reader = &build->reader;
    uint64_t pointer = environment->words[2], outer = ruby_word(reader, pointer - WORD);
    ruby_variables_add_locals(build, node, environment);
    nodes_refer_to_word(build, node,
                        ruby_word(reader, pointer) & ENVIRONMENT_IS_OUTERMOST
                            ? outer
                            : ruby_threads_environment(reader, outer & ~3ULL),
                        0);
    nodes_refer_to_word(build, node, environment->words[1], EDGE_WEAK);
    nodes_refer_to_word(build, node, ruby_word(reader, pointer - 2 * WORD), EDGE_WEAK);
}

// The code of `rescue` and `ensure` is in a packed table, whose pointers a search of words would miss. It has
// a count of four bytes, and then the entries.
static void add_handlers(struct build *build, uint32_t node, uint64_t body)
{
    struct ruby_reader *reader = &build->reader;
    uint64_t after_locals = reader->layout->version >= 40 ? 2 * WORD : WORD;
    uint64_t table = ruby_word(reader, body + reader->layout->body_locals + after_locals), code;
    uint64_t count = MIN(space_number(&reader->space, table, 4), reader->words_left);
    for (uint64_t i = 0;
         i < count && space_read(&reader->space, table + 4 + i * HANDLER_BYTES + WORD, &code, WORD); i++) {
        reader->words_left -= !!reader->words_left;
        nodes_refer_to_word(build, node, code, EDGE_WEAK);
    }
}

// A cache holds what it points at until the code runs again, but is never why that was kept.
static void add_internal(struct build *build, uint32_t node, const struct ruby_object *object)
{
    struct range words = {object->address + WORD, object->address + 5 * WORD};
    switch (ruby_imemo_type(object->words[0])) {
    case IMEMO_ENVIRONMENT:
        add_environment(build, node, object);
        break;
    case IMEMO_METHOD: // what define_method was given is in its definition
        search_structure(build, node, object->words[2], SEARCH_STRONG);
        nodes_refer_to_words(build, node, words.start, range_bytes(words) / WORD, EDGE_WEAK);
        break;
    case IMEMO_CODE:
        search_structure(build, node, object->words[2], SEARCH_WEAK);
        add_handlers(build, node, object->words[2]);
        search_range(build, node, words, SEARCH_WEAK);
        break;
    default:
        if (ruby_imemo_type(object->words[0]) == (build->reader.layout->version >= 40 ? 11 : 12))
            nodes_refer_to_word(build, node, object->words[2],
                                EDGE_WEAK);                       // a call's cache does not hold its class
        else if (!ruby_is_variable_store(&build->reader, object)) // whose owner has the edges
            search_range(build, node, words, SEARCH_WEAK);
    }
}

// An included module's stand-in has the module as its class, and mostly the same table of methods.
static void add_class(struct build *build, uint32_t node, const struct ruby_object *object)
{
    struct ruby_reader *reader = &build->reader;
    uint64_t klass = object->words[1], methods = ruby_class_methods(reader, object->address);
    struct range fields = ruby_class_fields(reader, object->address);
    bool is_own_singleton =
        object->type != T_ICLASS && ruby_word(reader, klass) & reader->layout->singleton_flag;
    if (is_own_singleton)
        nodes_hold_permanent(build, node, klass);
    nodes_refer(build, node, klass, EDGE_WEAK);
    uint64_t super = ruby_class_super(reader, object->address);
    nodes_refer(build, node, super, ruby_type_at(reader, super) == T_ICLASS ? 0 : EDGE_WEAK);
    if (object->type != T_ICLASS || methods != ruby_class_methods(reader, klass))
        cursor_each (method, cursor_on_id_table(reader, methods))
            nodes_refer(build, node, method.value, 0);
    nodes_refer_to_words(build, node, fields.start, range_bytes(fields) / WORD, EDGE_WEAK);
    search_range(build, node, ruby_class_caches(reader, object->address), SEARCH_WEAK);
    if (object->type != T_ICLASS)
        ruby_variables_add_of_namespace(build, node, object);
}

void ruby_edges_add(struct build *build, uint32_t node, const struct ruby_object *object)
{
    nodes_refer(build, node, ruby_variable_store(&build->reader, object), 0);
    if (object->type == T_IMEMO) {
        add_internal(build, node, object);
    } else if (object->type == T_ICLASS || ruby_is_namespace(object)) {
        add_class(build, node, object);
    } else {
        if (ruby_has_generic_variables(&build->reader, object))
            owners_claim_known(build, node, (uint64_t)map_get(&build->reader.generic, object->address));
        nodes_refer_to_members(build, node, object);
        if (object->type == T_DATA) {
            add_data(build, node, object);
        } else if (!ruby_is_plain(object)) {
            bool has_two_fields = object->type > T_MATCH; // a Complex, a Rational or a Symbol
            if (object->type != T_FILE)
                nodes_refer_to_words(build, node, object->address + 2 * WORD, has_two_fields ? 2 : 3, 0);
            search_structure(build, node, structure_of(build, object),
                             object->type == T_FILE ? SEARCH_STRONG : SEARCH_SIZE_ONLY);
        }
    }
    nodes_follow_deferred(build);
}
