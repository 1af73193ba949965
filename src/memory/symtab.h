// The symbols of one ELF file, at the addresses that it was linked for.
#pragma once

#include "base/vec.h"

#include <libelf.h>
#include <stdbool.h>

struct symbol {
    const char *name; // as the linker has it: mangled
    uint64_t address, size;
    uint32_t head; // the name's first bytes, so that a search need not visit most names
    bool function; // else data
    bool global;
};

struct symtab {
    VEC(struct symbol) list;          // by address once sorted
    VEC(struct symbol) thread_locals; // each `address` is an offset in the module's TLS
    bool sorted;
    bool complete; // it came from .symtab, not only from the dynamic symbols
};

// Keeps a defined function or variable. The name must outlive the table.
void symtab_add(struct symtab *table, const Elf64_Sym *symbol, const char *name);
// Adds .symtab and .dynsym. The ELF handle must outlive the table.
void symtab_add_elf(struct symtab *table, Elf *elf);
// Adds .dynsym alone.
void symtab_add_exports(struct symtab *table, Elf *elf);
void symtab_deinit(struct symtab *table);

// A linear search, which prefers a global symbol to a local one.
const struct symbol *symtab_named(const struct symtab *table, const char *name);
// The best-known name of what covers `address`, or NULL. It reorders the list.
const struct symbol *symtab_at(struct symtab *table, uint64_t address);

// A new string: a C++ or Rust name without its parameters or hash, else a copy.
char *symbol_demangle(const char *name);
