// Whose operator new and operator delete stand in an allocator's module. The answer comes from their code, so
// it holds for a stripped program too.
#pragma once

#include "allocators/allocator.h"

enum operator_kind {
    OPERATORS_FOREIGN,     // missing, the program's own, or not understood: they are left alone
    OPERATORS_CALL_MALLOC, // new only calls malloc, but delete may free in a way of its own
    OPERATORS_LIKE_MALLOC, // the allocator's own; delete takes a block from malloc too
    OPERATORS_DISTINCT,    // the allocator's own; delete may insist on a block from new
};

enum operator_kind operators_classify(const struct allocator *allocator);
// Whether `function` calls the allocator's function `name`, or jumps to it.
bool operators_call(const struct allocator *allocator, const struct symbol *function, const char *name);
// Whether the allocator is linked into a C++ program that has no symbol for its operator new: it is stripped,
// and has its own copy of the C++ library, so no other module needs the operators exported.
bool operators_are_hidden(const struct allocator *allocator);
