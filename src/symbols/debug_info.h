// A module's DWARF, from its own file or a separate one.
#pragma once

#include "memory/module.h"
#include "symbols/frame.h"

// Appends the frames at a linked address, innermost first, with `function`, `file`, `line` and `inlined`.
// The strings are new. Without DWARF that is one frame, named by a symbol if one covers the address.
void debug_info_frames(struct module *module, uint64_t address, frame_list *frames);

// Reads it now, and not when it is first needed: by then the file may have been overwritten.
void debug_info_load(struct module *module);

// NULL if it has none. It lasts as long as the module.
struct Dwarf *debug_info_dwarf(struct module *module);
bool debug_info_has_lines(struct module *module);
// The debug file's symbols, which include those that stripping took. May be empty.
struct symtab *debug_info_symtab(struct module *module);
