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

#define RUBY_EVALUATOR "vm_exec_core"

extern const struct interpreter_probe ruby_probe;
extern const struct script_stacks ruby_stacks;

// Fails for a version whose layout we do not have.
bool ruby_recognise(struct modules *modules, struct ruby *ruby, struct error *err);

struct ruby_page {
    uint64_t address;
    uint64_t first, slots, slot_bytes; // `first` is an offset
};

// Fills the rest of `page`, if there is one at its `address`.
bool ruby_page_read(const struct ruby_layout *layout, struct space *space, struct ruby_page *page);

typedef void ruby_page_visitor(void *context, const struct ruby_page *page);

// Visits the resident pages of the heap, by rising address, until it is cancelled.
void ruby_pages_each(const struct ruby_layout *layout, struct space *space, ruby_page_visitor *visit,
                     void *context);

void ruby_find_pages(struct space *space, range_list *ranges);

void ruby_read_collector(struct target *target, struct collector_state *state);

bool ruby_types(struct target *target, const struct types_request *request, struct type_list *list,
                struct error *err);
bool ruby_read_graph(struct target *target, const struct graph_request *request, struct error *err);
bool ruby_fields(struct target *target, const struct object_request *request, struct object_list *list,
                 struct error *err);

// The offset of a field that follows one mutex, whose size depends on the processor and on libc.
uint64_t ruby_after_mutex(const struct modules *modules, uint64_t offset);
