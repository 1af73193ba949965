// The objects in the slots of Ruby's heap, and what each owns outside its slot.
#pragma once

#include "ruby/objects/tables.h"

#define OBJECT_WORDS 10
#define BUFFERS_MAX 3

struct ruby_object {
    uint64_t address, slot_bytes;
    enum ruby_type type;
    uint64_t words[OBJECT_WORDS]; // the first of its slot: flags, class, and three or more
};

struct ruby_buffers {
    uint64_t bytes;
    uint64_t addresses[BUFFERS_MAX]; // any may be 0
};

// False for a free slot.
bool ruby_slot_read(struct ruby_reader *reader, uint64_t address, uint64_t slot_bytes,
                    struct ruby_object *object);
// The same for an address that may be no slot.
bool ruby_object_read(struct ruby_reader *reader, uint64_t address, struct ruby_object *object);

struct heap_visitor {
    ruby_page_visitor *page; // before the objects of each; may be NULL
    void (*object)(void *context, struct ruby_object *object);
    void *context;
};

// By rising address. It fails if it was cancelled, or found no object.
bool ruby_heap_walk(struct ruby_reader *reader, struct heap_visitor visitor, struct error *err);

// Of a String, Array, Hash, Struct, Integer or plain object. It may read the object again.
struct ruby_buffers ruby_buffers_of(struct ruby_reader *reader, struct ruby_object *object);
// Its class field; 0 for the VM's own objects.
uint64_t ruby_class_of(const struct ruby_object *object);
// The class under which its buffers count.
uint64_t ruby_class_of_contents(const struct ruby_reader *reader, const struct ruby_object *object);

// Whether an object that is neither plain nor a class has instance variables.
bool ruby_has_generic_variables(const struct ruby_reader *reader, const struct ruby_object *object);
// Whether it is one of the VM's objects that, from 4.0, hold those of another and those of a class.
bool ruby_is_variable_store(const struct ruby_reader *reader, const struct ruby_object *object);
// Of a plain object or a store: whether its variables are in its slot, if it has a shape.
bool ruby_embeds_variables(const struct ruby_reader *reader, uint64_t flags);

// The record of the shape in these flags, or 0 for none: before 3.2, or if its variables are in a table.
uint64_t ruby_shape(const struct ruby_reader *reader, uint64_t flags);
// The items of an Array, whether or not they are its own.
struct cursor ruby_array_items(struct ruby_reader *reader, const struct ruby_object *array);
// Item `index` of what may be an Array, or 0.
uint64_t ruby_array_item(struct ruby_reader *reader, uint64_t value, uint64_t index);
// A new string of at most `limit` bytes, or NULL if `value` is no String.
char *ruby_text(struct ruby_reader *reader, uint64_t value, size_t limit);
