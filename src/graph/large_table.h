// Memory for our own tables, which have an entry for each block and are read at random.
#pragma once

#include "base/memory.h"

// Zeroed memory, in huge pages where the kernel gives them; free() and realloc() work on it. It has at least
// TABLE_MIN_BYTES, which take no memory until they are used, so malloc gives it a mapping of its own that
// grows without a copy.
#ifndef TABLE_MIN_BYTES // sanitized builds lower it: under ASan every byte costs
#define TABLE_MIN_BYTES (32 * MIB)
#endif
void *large_table_create(size_t bytes);

#define large_table_reserve(vec) \
    ((vec)->items = large_table_create(0), (vec)->capacity = TABLE_MIN_BYTES / sizeof *(vec)->items)
