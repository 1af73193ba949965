// What things are called. Each string is new, and NULL if there is none.
#pragma once

#include "python/references.h"

#define NAMESPACE_WORDS_MAX (1U << 20)

// The first `limit` characters of a str, and NAME_MAX_LENGTH at most.
char *python_text(struct python_heap *heap, uint64_t string, size_t limit);
// The same for a str that could stand in a program as a name. Any other is the program's data.
char *python_identifier(struct python_heap *heap, uint64_t string);
// The value of an object's own attribute, or of a dict's key; else 0.
uint64_t python_lookup(struct python_heap *heap, uint64_t object, const char *name);
char *python_lookup_text(struct python_heap *heap, uint64_t object, const char *name);
// As repr() gives it: "dict", "collections.deque", "app.Cache.Entry". Never NULL.
char *python_type_name(struct python_heap *heap, uint64_t type);
// "app.Cache.get". A function that is made at each call of another has none.
char *python_function_name(struct python_heap *heap, uint64_t function);
// Of an attribute, a slot, a variable or a C structure's member.
char *python_member_name(struct python_heap *heap, uint64_t object, const struct member *member);
// False unless it is an int of up to 90 bits.
bool python_integer(struct python_heap *heap, uint64_t object, __int128 *value);
// `42`, `"text"`, `None`, `3 items`.
char *python_glimpse(struct python_heap *heap, uint64_t object);
