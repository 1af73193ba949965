// The names of classes and modules.
#pragma once

#include "ruby/objects/reader.h"

#define INTERNAL_TYPE "(internal)"

// The class that the interpreter exports under this name.
uint64_t ruby_core_class(struct ruby_reader *reader, const char *name);
// Finds where classes keep their names, from two whose names are known.
bool ruby_class_names_learn(struct ruby_reader *reader, struct error *err);
// A new string, or NULL if it has no name.
char *ruby_class_own_name(struct ruby_reader *reader, uint64_t klass);
// A new string: the name of what `Object#class` gives for an object whose class field is `klass`.
char *ruby_class_name(struct ruby_reader *reader, uint64_t klass);
