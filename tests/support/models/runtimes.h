// Sound models of the runtimes that are read from outside. Each function returns a new model (model.h), and
// its file says what is in it.
//
// Offsets that change between versions come from the plugin's own tables. So the models test what a reader
// does with a layout, and the end-to-end tests on real interpreters test the tables.
#pragma once

#include "model.h"
#include "python/layout.h"
#include "ruby/layout.h"

#define PYTHON_MINOR_FIRST 11
#define PYTHON_MINORS 5
#define PYTHON_MODEL_OBJECTS 42

// An interpreter with no objects, which is just enough to be recognised.
struct python_base {
    struct target *target;
    const struct python_layout *layout;
    uint64_t code_type;
};

struct python_base python_base_model(unsigned minor, bool swap_heap);
struct target *python_heap_model(unsigned minor, bool swap_heap);

#define RUBY_MINOR_FIRST 0
#define RUBY_MINORS 5
#define RUBY_MODEL_OBJECTS 28
#define RUBY_SLOT_BYTES_MIN 40
#define RUBY_MODEL_PAGES 2 // at the start of MODEL_HEAP

// As python_base.
struct ruby_base {
    struct target *target;
    const struct ruby_layout *layout;
};

struct ruby_base ruby_base_model(unsigned minor, bool swap_heap);
struct target *ruby_heap_model(unsigned minor, bool swap_heap);

// Where the regions of SGen's heap start.
#define SGEN_SECTION MODEL_HEAP
#define SGEN_HUGE_OBJECT (SGEN_SECTION + MIB)
#define SGEN_NURSERY (SGEN_HUGE_OBJECT + MIB + 64 * KIB)
#define SGEN_BLOCK(index) (SGEN_NURSERY + 64 * KIB + (index)*16 * KIB)

struct target *sgen_model(void);

#define HOTSPOT_HEAP_START 0x700000000UL
#define HOTSPOT_HEAP_BYTES (4 * GIB)

// `flag_type` is what the JDK calls its record of a flag: "Flag" in 8, and "JVMFlag" from 11.
struct target *hotspot_model(const char *flag_type);
