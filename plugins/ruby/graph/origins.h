// Where code comes from: the program, or a library.
#pragma once

#include "ruby/objects/reader.h"

// `path` is a String. A library is a gem, the standard library, an extension or the interpreter.
bool origin_is_library(struct ruby_reader *reader, uint64_t path);
// For compiled code.
bool origin_of_code_is_library(struct ruby_reader *reader, uint64_t code);
// A new string for the method or body that the code is in: "handle()", "<main>". NULL if it is no code.
char *origin_describe_code(struct ruby_reader *reader, uint64_t code);
