// With DWARF, each field of a variable is a variable of the graph, and so is each field of the block that it
// points at, as far as the types are the program's own.
#pragma once

#include "graph/graph.h"
#include "memory/space.h"
#include "symbols/data_types.h"

// Memory whose pointers are the edges of one node.
struct span {
    struct range range;
    uint32_t node;
};

struct fields {
    struct graph *graph;
    struct space *space;
    struct map types; // a `struct data_types` for each module
    VEC(struct span) spans;
    VEC(struct structure) structures; // still to be divided
    struct map block_types;           // the graph's type of each block that has fields, by node
};

// Set `graph` and `space`, and zero the rest. NULL if it was cancelled.
const struct data_types *fields_types(struct fields *fields, struct module *module);
// Notes that the variable at `node` lies in `range`, and has this type.
void fields_add(struct fields *fields, const struct data_types *types, Dwarf_Die *type, uint32_t node,
                struct range range);
// Call it after the last fields_add().
void fields_divide(struct fields *fields);
// The field at `address`, or else `whole`.
uint32_t fields_find(const struct fields *fields, uint64_t address, uint32_t whole);
void fields_deinit(struct fields *fields);
