// The class of a C++ object, from its vtable's type_info. It needs no symbol.
#pragma once

#include "memory/space.h"

// A new string, or NULL unless `vtable` is what a complete object starts with.
char *rtti_class_name(struct space *space, uint64_t vtable);
