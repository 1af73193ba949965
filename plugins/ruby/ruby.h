// The standard Ruby interpreter, as its plugin's files share it.
#pragma once

#include "inspection/target.h"
#include "memory/space.h"
#include "ruby/layout.h"
#include "runtime/objects.h"

struct ruby {
    struct module *module; // the program, or libruby
    const struct ruby_layout *layout;
};

extern const struct interpreter_probe ruby_probe;

// Fails for a version whose layout we do not have.
bool ruby_recognise(struct modules *modules, struct ruby *ruby, struct error *err);

struct ruby_page {
    uint64_t address;
    uint64_t first, slots, slot_bytes; // `first` is an offset
};

typedef void ruby_page_visitor(void *context, const struct ruby_page *page);

// Visits the resident pages of the heap, by rising address, until it is cancelled.
void ruby_pages_each(const struct ruby_layout *layout, struct space *space, ruby_page_visitor *visit,
                     void *context);

void ruby_find_pages(struct space *space, range_list *ranges);

void ruby_read_collector(struct target *target, struct collector_state *state);

bool ruby_types(struct target *target, const struct types_request *request, struct type_list *list,
                struct error *err);

// Where classes keep their names, which is learned from two whose names are known.
struct class_names {
    const struct ruby *ruby;
    struct space *space;
    uint64_t key;    // of the name among the variables or fields of a class
    uint64_t shapes; // the VM's list, which says what variables an object has
};

bool class_names_init(struct class_names *names, const struct ruby *ruby, struct space *space,
                      struct error *err);
// A new string: the name of what `Object#class` gives for an object whose class field is `klass`.
char *class_names_get(const struct class_names *names, uint64_t klass);
