// From hashes to ids that are small numbers, in half the memory of a `struct map`. Zero-initialised, it is
// empty.
#pragma once

#include "base/vec.h"

struct id_map {
    VEC(uint64_t) hashes; // by id
    uint32_t *slots;      // ids; 0 in a free one
    size_t count, capacity;
};

// 0 if there is none.
uint32_t id_map_get(const struct id_map *map, uint64_t hash);
// For a hash that it does not have yet, and an id above 0 that it does not have either.
void id_map_put(struct id_map *map, uint64_t hash, uint32_t id);
void id_map_deinit(struct id_map *map);
