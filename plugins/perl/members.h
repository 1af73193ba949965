// The variables of an interpreter that lie far into it, where each option of a build moves them.
#pragma once

#include "perl/values.h"

// Fills `heap->members` from the first interpreter, whose arenas must be listed. False if that is not what
// the version and options said it would be.
bool perl_find_members(struct perl_heap *heap);
// The value that the first interpreter points to at this offset. False if it points to none.
bool perl_member_value(struct perl_heap *heap, uint64_t offset, struct value *value);
// The memory that holds an interpreter's variables.
struct range perl_interpreter_memory(const struct perl_heap *heap, uint64_t interpreter);
