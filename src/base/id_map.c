#include "base/id_map.h"

static uint32_t *slot_for(const struct id_map *map, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        uint32_t *slot = &map->slots[i & (map->capacity - 1)];
        if (!*slot || map->hashes.items[*slot] == hash)
            return slot;
    }
}

static void grow(struct id_map *map)
{
    size_t capacity = map->capacity;
    scoped_free uint32_t *old = map->slots;
    map->capacity = MAX(2 * capacity, 16);
    map->slots = xcalloc(map->capacity, sizeof *old);
    for (size_t i = 0; i < capacity; i++)
        if (old[i])
            *slot_for(map, map->hashes.items[old[i]]) = old[i];
}

uint32_t id_map_get(const struct id_map *map, uint64_t hash)
{
    return map->count ? *slot_for(map, hash) : 0;
}

void id_map_put(struct id_map *map, uint64_t hash, uint32_t id)
{
    if (2 * ++map->count > map->capacity)
        grow(map);
    while (map->hashes.count <= id)
        vec_push(&map->hashes, 0);
    map->hashes.items[id] = hash;
    *slot_for(map, hash) = id;
}

void id_map_deinit(struct id_map *map)
{
    vec_deinit(&map->hashes);
    free(map->slots);
    *map = (struct id_map){0};
}
