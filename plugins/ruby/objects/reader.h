// Reading Ruby's objects from outside. Any address may be tried, and any value may be damaged.
#pragma once

#include "ruby/ruby.h"

#define FROZEN (1U << 11)
#define EMBEDDED USER_FLAG(1)
#define TRANSIENT_HEAP_BYTES (32 * MIB)
#define CHAIN_MAX 1000 // of superclasses, or of shapes

struct ruby_reader {
    struct ruby ruby;
    const struct ruby_layout *layout;
    struct space space;
    uint64_t object_class, array_class, string_class;
    uint64_t shapes;       // the VM's list, which says what variables an object has
    uint64_t name_key;     // of the name among the variables or fields of a class
    uint64_t buffer_limit; // more than the process can have, even if it grows while it is read
    uint64_t words_left;   // that cursors may read: damaged objects could all claim one huge buffer

    // These are found by ruby_reader_open_all().
    uint64_t symbols;       // an Array of Arrays, with the name of each symbol
    uint64_t globals;       // a table of IDs
    uint64_t generic_table; // an st_table; 0 if it is empty
    struct map generic;     // its contents: from an object to its instance variables
};

static inline uint64_t ruby_word(struct ruby_reader *reader, uint64_t address)
{
    return space_word(&reader->space, address);
}

// What is no object has the type of whatever lies at its address.
static inline enum ruby_type ruby_type_at(struct ruby_reader *reader, uint64_t value)
{
    return ruby_word(reader, value) & T_MASK;
}
