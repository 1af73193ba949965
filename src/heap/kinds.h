// What a native block is: an object of a C++ class, or else the style of its contents and its size, as in
// "text:40".
#pragma once

#include "allocators/heap.h"

struct kind {
    char *name;            // untrusted
    uint32_t number;       // its place in `all`
    uint64_t count, bytes; // the caller's to use
};

// Set `space` and zero the rest before use.
struct kinds {
    struct space *space;
    VEC(struct kind *) all;
    struct map by_name, by_vtable, by_look;
};

// Reads through space_stream(), so ask by rising address. The same name gives the same pointer, which holds
// until deinit.
struct kind *kinds_of(struct kinds *kinds, struct range block);
// The class that a word names as a vtable pointer, or NULL.
struct kind *kinds_class(struct kinds *kinds, uint64_t word);
void kinds_deinit(struct kinds *kinds);
#define scoped_kinds SCOPED(kinds_deinit)

// How many of the bytes are printable ASCII or UTF-8 before any other.
size_t text_prefix_length(const uint8_t *bytes, size_t size);
