// The types of a module's variables, from DWARF, as far as they name the memory that a variable leads to.
#pragma once

#include "base/map.h"
#include "memory/module.h"

#include <elfutils/libdw.h>

struct data_types {
    struct map variables;   // from a linked address to the variable's type
    struct map definitions; // of structures, by the hash of their name
};

// Reads all of the module's DWARF; it stays empty if there is none. False if it was cancelled. Call
// data_types_deinit() even then.
bool data_types_read(struct data_types *types, struct module *module);
void data_types_deinit(struct data_types *types);
// NULL if it is unknown. The address of a thread-local is its offset, with DATA_THREAD_LOCAL.
Dwarf_Die *data_type_of_variable(const struct data_types *types, uint64_t address);
#define DATA_THREAD_LOCAL (1ULL << 63)

struct data_member {
    const char *name;
    uint64_t offset, size;
    Dwarf_Die type;
};

typedef VEC(struct data_member) data_member_list;

// Appends the members that are large enough for a pointer, inherited ones too. There are none unless it is a
// structure that the program's author declared.
void data_type_members(const struct data_types *types, Dwarf_Die *type, data_member_list *members);
// For a pointer or a smart pointer to such a structure: that structure, and where the address is kept.
bool data_type_pointee(const struct data_types *types, Dwarf_Die *type, Dwarf_Die *pointee, uint64_t *offset);
// The type of an array's elements; for any other type, that type.
Dwarf_Die data_type_element(Dwarf_Die *type);
// 0 if it is unknown.
uint64_t data_type_size(Dwarf_Die *type);
// A new string with no template arguments: "Server *", "unordered_map<>". NULL if it has no name.
char *data_type_name(Dwarf_Die *type);
