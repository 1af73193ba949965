#include "base/map.h"

#include "base/memory.h"

#include <string.h>

static uint64_t mix(uint64_t value)
{
    unsigned __int128 product = (unsigned __int128)(value ^ 0x2d358dccaa6c78a5) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static struct map_entry *place(const struct map *map, uint64_t key)
{
    for (size_t i = mix(key);; i++) {
        struct map_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->value || entry->key == key)
            return entry;
    }
}

static void grow(struct map *map)
{
    struct map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    larger.entries = xcalloc(larger.capacity, sizeof *larger.entries);
    map_each (entry, map)
        *place(&larger, entry->key) = *entry;
    free(map->entries);
    *map = larger;
}

void *map_get(const struct map *map, uint64_t key)
{
    return map->count ? place(map, key)->value : NULL;
}

void map_put(struct map *map, uint64_t key, void *value)
{
    if (2 * map->count >= map->capacity)
        grow(map);
    struct map_entry *entry = place(map, key);
    map->count += !entry->value;
    *entry = (struct map_entry){.key = key, .value = value};
}

void map_deinit(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}

uint64_t map_hash(uint64_t seed, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof seed) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, MIN(sizeof word, size - at));
        seed = mix(mix(seed) + word);
    }
    return mix(seed + size);
}

const char *strings_keep(struct map *strings, const char *text)
{
    if (!text)
        return NULL;
    uint64_t key = map_hash(0, text, strlen(text));
    char *kept = NULL;
    while ((kept = map_get(strings, key)) && strcmp(kept, text) != 0)
        key++;
    if (!kept)
        map_put(strings, key, kept = xstrdup(text));
    return kept;
}

void strings_deinit(struct map *strings)
{
    map_each (entry, strings)
        free(entry->value);
    map_deinit(strings);
}
