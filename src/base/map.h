// A hash map from 64-bit keys to pointers. Zero-initialised, it is empty.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key;
    void *value; // NULL in an unused entry
};

struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

void *map_get(const struct map *map, uint64_t key);
// Adds or replaces. `value` is not NULL.
void map_put(struct map *map, uint64_t key, void *value);
// Does not free the values.
void map_deinit(struct map *map);

// Hashes bytes into a key; chain calls through `seed`, starting from 0.
uint64_t map_hash(uint64_t seed, const void *bytes, size_t size);

// For a map that is a set of strings: its one copy of `text`, which lasts until strings_deinit(). NULL stays
// NULL.
const char *strings_keep(struct map *strings, const char *text);
void strings_deinit(struct map *strings);

#define map_each(entry, map)                                                                          \
    for (struct map_entry *entry = (map)->entries; entry && entry < (map)->entries + (map)->capacity; \
         entry++)                                                                                     \
        if (entry->value)
