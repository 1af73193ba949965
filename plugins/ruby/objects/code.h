// Compiled code: a method, a block or a file. `code` is its object, which a control frame points at.
#pragma once

#include "ruby/objects/reader.h"

#define STACK_WORDS_MAX (GIB / WORD)

// Each gives a String, or 0 if `code` is none.
uint64_t ruby_code_path(struct ruby_reader *reader, uint64_t code);
uint64_t ruby_code_label(struct ruby_reader *reader, uint64_t code);      // "block in serve"
uint64_t ruby_code_base_label(struct ruby_reader *reader, uint64_t code); // "serve"
// The line of the instruction before `pc`, or 0 if it has none. False if `pc` is not in this code.
bool ruby_code_line(struct ruby_reader *reader, uint64_t code, uint64_t pc, uint32_t *line);
// The control frames of a thread or fiber, from the innermost to the end of its stack; empty if it has none.
struct range ruby_context_frames(struct ruby_reader *reader, uint64_t context);
