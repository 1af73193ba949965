// What an object holds that a programmer can name: variables, constants, items, keys and values.
#pragma once

#include "ruby/objects/slots.h"

#define DATA_HAS_TYPE (1U << 6) // from 4.0

enum imemo_type {      // the VM's own objects
    IMEMO_ENVIRONMENT, // the locals that a closure has captured
    IMEMO_METHOD = 6,
    IMEMO_CODE,
    IMEMO_BUFFER,
};

enum { // in the record of a constant
    CONSTANT_LINE = 4,
    CONSTANT_VALUE = 8,
    CONSTANT_FILE = 16,
};

enum member_kind {
    MEMBER_VARIABLE,       // an instance or class variable; `key` is its index
    MEMBER_NAMED_VARIABLE, // the same, and like the next two it has the serial number of its name as `key`
    MEMBER_CONSTANT,
    MEMBER_LOCAL,
    MEMBER_FIELD, // of a Struct; this and the next three have an index
    MEMBER_ITEM,
    MEMBER_KEY,
    MEMBER_VALUE,
    MEMBER_DEFAULT, // of a Hash
    MEMBER_SHARED,  // the String or Array that has this one's contents
};

struct member {
    enum member_kind kind;
    uint64_t key, value;
};

// Gives false to end the visits.
typedef bool member_visitor(void *context, struct member member);

void ruby_members_each(struct ruby_reader *reader, const struct ruby_object *object, member_visitor *visit,
                       void *context);
// The serial number of the name of a variable, constant or local; else 0.
uint64_t ruby_member_serial(struct ruby_reader *reader, const struct ruby_object *object,
                            struct member member);
// The variable with this name, or 0. The VM's own have no "@".
uint64_t ruby_variable(struct ruby_reader *reader, const struct ruby_object *object, const char *name);
// A new string: "@log", "CACHE", "[3]". It holds no key of a Hash. NULL if the member has no name.
char *ruby_member_name(struct ruby_reader *reader, const struct ruby_object *object, struct member member);

// The fields that a class or module has beside its superclass.
struct range ruby_class_fields(struct ruby_reader *reader, uint64_t klass);
// Those of them that are caches. The lists of subclasses that follow hold nothing.
struct range ruby_class_caches(struct ruby_reader *reader, uint64_t klass);
// Which may be the stand-in of a module.
uint64_t ruby_class_super(struct ruby_reader *reader, uint64_t klass);
// See ruby_is_variable_store(); 0 if it has none.
uint64_t ruby_variable_store(struct ruby_reader *reader, const struct ruby_object *object);
// Tables of IDs.
uint64_t ruby_class_constants(struct ruby_reader *reader, uint64_t klass);
uint64_t ruby_class_methods(struct ruby_reader *reader, uint64_t klass);
// What `Object#class` gives for an object whose class field is `klass`, or 0.
uint64_t ruby_real_class(struct ruby_reader *reader, uint64_t klass);

// Whether it refers to nothing but its members and its class.
static inline bool ruby_is_plain(const struct ruby_object *object)
{
    return 1U << object->type & (1U << T_OBJECT | 1U << T_STRING | 1U << T_ARRAY | 1U << T_HASH |
                                 1U << T_STRUCT | 1U << T_FLOAT | 1U << T_BIGNUM);
}

static inline bool ruby_is_namespace(const struct ruby_object *object)
{
    return object->type == T_CLASS || object->type == T_MODULE;
}

static inline enum imemo_type ruby_imemo_type(uint64_t flags)
{
    return flags / USER_FLAG(0) & 15;
}

static inline bool ruby_is_imemo(uint64_t flags, enum imemo_type type)
{
    return (flags & T_MASK) == T_IMEMO && ruby_imemo_type(flags) == type;
}
