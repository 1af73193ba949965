// Which words of an object refer to others, and what they are to it.
#pragma once

#include "python/heap.h"

enum hold {
    HOLD_OWNED,
    HOLD_LIKELY,  // a field that its type does not declare, which may be borrowed or never set
    HOLD_PERHAPS, // a word in memory that may hold anything
    HOLD_NONE,    // a weak or borrowed reference
};

enum role {
    ROLE_FIELD, // of a C structure, or a slot
    ROLE_TYPE,
    ROLE_DICT,    // of the object's attributes
    ROLE_CLOSURE, // the tuple of a function's cells
    ROLE_FRAME,   // of a generator, where that is an object
    ROLE_ITEM,
    ROLE_KEY,
    ROLE_VALUE,     // `names` are the keys
    ROLE_ATTRIBUTE, // these three have strings as `names`
    ROLE_LOCAL,
    ROLE_CELL,
};

// Evenly spaced words, of which any may be null or no object.
struct references {
    enum role role;
    enum hold hold;
    uint64_t start, count;
    unsigned gap;         // words between two of them
    uint64_t first_index; // of an item
    uint64_t names;       // where the reference to the first one's name is, or 0
    unsigned names_gap;
};

// False ends the search.
typedef bool references_visitor(void *context, const struct references *references);

bool python_each_reference(struct python_heap *heap, uint64_t object, const struct type *type,
                           const struct footprint *footprint, references_visitor *visit, void *context);
// For the interpreter's record of a call that a thread is in.
bool python_each_frame_reference(struct python_heap *heap, uint64_t frame, references_visitor *visit,
                                 void *context);

// One reference that is not null.
struct member {
    enum role role;
    enum hold hold;
    uint64_t target;
    uint64_t word;  // its address
    uint64_t index; // of an item or an entry
    uint64_t name;  // an object, or 0
};

typedef bool member_visitor(void *context, const struct member *member);

// An object as the programmer sees it: its dict is followed by the attributes in that, a closure by its
// cells, and a generator's frame by its locals. It gives up after `limit` words, and is false if it did not
// get to the end.
bool python_each_member(struct python_heap *heap, uint64_t object, uint64_t limit, member_visitor *visit,
                        void *context);
bool python_each_local(struct python_heap *heap, uint64_t frame, member_visitor *visit, void *context);
