// The roots of a native heap as variables of a graph: symbols, thread-locals, frames and mappings.
#pragma once

#include "heap/holding/fields.h"
#include "heap/holding/newcomers.h"
#include "heap/roots.h"

// A root's `detail` is an index into these, plus 1.
typedef VEC(struct origin {
    struct root first;  // the first pointer that was found in it
    struct range range; // empty for a register
}) origin_list;

// Adds the roots and their edges. With `fields` they get the names that a programmer would give them, which
// takes DWARF and unwinding; the fields are divided too. False if it was cancelled.
bool variables_add(struct graph *graph, struct heap_scan *scan, struct fields *fields, origin_list *origins,
                   struct loose_pointers *loose);
