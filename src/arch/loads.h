// Finding a variable that has no symbol, by reading a small exported function that uses it.
#pragma once

#include "memory/memory.h"

#define LOADS_MAX 8

struct load {
    uint64_t address; // meaningless if computed from a pointer that is still NULL
    int64_t displacement;
    size_t bytes;
};

// Lists the first words that `function` reads at addresses that do not depend on its arguments. It runs
// nothing: it follows calls, takes no branch, and stops at a jump. Gives their number.
size_t loads_list(const struct memory *memory, uint64_t function, struct load loads[LOADS_MAX]);
// The same, including loads that are narrower than a word.
size_t loads_list_any_size(const struct memory *memory, uint64_t function, struct load loads[LOADS_MAX]);

// The word `(*root)->first->second`, where the members are given as offsets.
struct load_path {
    uint64_t root, first, second;
};

// For a function that returns such a word. The pointers on the way may still be NULL.
bool load_path_find(const struct memory *memory, uint64_t function, struct load_path *path);
bool load_path_read(const struct memory *memory, const struct load_path *path, uint64_t *value);

#define ADDRESS_TAKING_BYTES 7
// If `code`, which lies at `address`, puts the address of a variable in a register: that address. Else 0.
uint64_t instruction_address_taken(const uint8_t *code, uint64_t address);
