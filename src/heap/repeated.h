// Pages that a process maps at several addresses, which its RSS counts once for each.
#pragma once

#include "memory/space.h"

// A new array with a figure for each mapping: its resident bytes that are counted in another shared mapping
// of the same file.
uint64_t *repeated_bytes_by_mapping(const struct space *space);
