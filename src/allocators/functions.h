// Finding an allocator's functions among those of a program that it is linked into. They may have no symbols,
// and need not lie together.
#pragma once

#include "memory/space.h"

// Appends the functions of `module` that name an address in one of `variables`, and those nearby that they go
// on to by a tail call.
void functions_find(struct space *space, const struct module *module, const range_list *variables,
                    range_list *functions);
// Appends all of the module's code.
void functions_add_all(const struct module *module, range_list *functions);
