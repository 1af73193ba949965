// Where segments are aligned to more than a page, as on arm64, the kernel leaves holes between those of a
// program or its loader, and fills them with whatever is mapped next.
#pragma once

#include "memory/module.h"
#include "proc/maps.h"

// False if its segments are not known.
bool module_has_hole_at(const struct module *module, uint64_t address);
// As modules_at() for the start of `mapping`, but NULL for another mapping that lies in such a hole.
struct module *modules_owner_of(const struct modules *modules, const struct mapping *mapping);
// The same for the mapping at `address`.
struct module *modules_owner_at(const struct modules *modules, const struct maps *maps, uint64_t address);
