// Looking for an allocator's tables and variables in a module that may have no symbols.
#pragma once

#include "memory/space.h"

// Visits the module's variables, and may pass over zeros. False if it was cancelled.
bool search_variables(struct space *space, const struct module *module, word_visitor *visit, void *context);
// Whether these bytes, at most a page of them, are among the module's constants.
bool search_constants(struct space *space, struct module *module, const void *bytes, size_t size);
