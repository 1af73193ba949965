// The VM's classes and objects, seen through JDWP. An object may be collected at any moment: what is asked of
// it then is NULL, 0 or empty. Failures wait in the connection for jdwp_end().
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "jvm/wire/jdwp.h"

struct java_field {
    uint64_t id;
    char *name, *type;
    bool is_static;
    const struct java_class *owner;
};

struct java_class {
    uint64_t id;
    char *name;
    bool is_array;
    bool unlinked; // loaded but not yet prepared, so its fields are unknown
    const struct java_class *super;
    VEC(struct java_field) fields; // its own, in order
};

struct java_value {
    char letter;   // as in a signature; 0 if it could not be read
    uint64_t bits; // of an object, its id; 0 for null
};

struct named_value {
    const struct java_field *field;
    struct java_value value;
};

struct named_class {
    uint64_t id;
    char *name;
};

typedef VEC(struct named_class) class_list;
typedef VEC(uint64_t) id_list;
typedef VEC(struct java_value) value_list;
typedef VEC(struct named_value) field_list;

struct mirror {
    struct jdwp jdwp;
    struct map classes; // by id; they last as long as the mirror
    class_list loaded;  // at the last mirror_list_classes()
};

void classes_deinit(class_list *classes);

// Takes over the socket.
struct mirror *mirror_create(int fd, const char *peer, bool is_agent);
void mirror_destroy(struct mirror *mirror);

void mirror_list_classes(struct mirror *mirror);
const struct java_class *mirror_class(struct mirror *mirror, uint64_t id);
const struct java_class *mirror_class_of(struct mirror *mirror, uint64_t object);
// The class that a java.lang.Class stands for.
const struct java_class *mirror_reflected(struct mirror *mirror, uint64_t object);
// Whether it has this name or inherits from a class that has. `class` may be NULL.
bool class_is(const struct java_class *class, const char *name);

// These append. An object's fields begin with those of its topmost class.
void mirror_fields(struct mirror *mirror, uint64_t object, field_list *fields);
void mirror_statics(struct mirror *mirror, const struct java_class *class, field_list *fields);
void mirror_elements(struct mirror *mirror, uint64_t array, size_t first, size_t count, value_list *values);
// Walks the heap for at most `limit` (not 0) reachable instances of exactly this class.
void mirror_instances(struct mirror *mirror, uint64_t class, size_t limit, id_list *objects);
// The largest `limit` and perhaps some more, in no order. It needs our agent.
void mirror_largest(struct mirror *mirror, uint64_t class, size_t limit, id_list *objects);

// The field of this name that is highest in the object's ancestry, so that a subclass's cannot hide it.
struct java_value mirror_field(struct mirror *mirror, uint64_t object, const char *name);
// The object in such a field, or 0.
uint64_t mirror_follow(struct mirror *mirror, uint64_t object, const char *name);
size_t mirror_length(struct mirror *mirror, uint64_t array);
// UNKNOWN where JDWP is all we have.
int64_t mirror_size(struct mirror *mirror, uint64_t object);
// Reads a value with its letter.
struct java_value value_get(struct packet *packet);
