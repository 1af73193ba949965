// Reading machine code for what symbols do not tell: above all, where a variable that has none lies.
#pragma once

#include "arch/cpu.h"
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

// If `code`, which has CODE_MATCH_BYTES and lies at `address`, puts the address of a variable in a register:
// that address. Else 0.
uint64_t instruction_address_taken(const uint8_t *code, uint64_t address);
// The next two read as many bytes, and match them without decoding, so they can give an address by chance.
// If an operand at `code` is relative to the program counter: its address, to within a word. Else 0.
uint64_t instruction_variable(const uint8_t *code, uint64_t address);
// If `code` is a direct call or a long jump: its target. Else 0.
uint64_t instruction_branch(const uint8_t *code, uint64_t address, bool *is_call);

// If `function` begins by calling __tls_get_addr: the argument that it passes. Else 0.
uint64_t loads_tls_argument(const struct memory *memory, uint64_t function);
// If it begins by calling through a TLS descriptor, as under -mtls-dialect=gnu2: that descriptor. Else 0.
uint64_t loads_tls_descriptor(const struct memory *memory, uint64_t function);

// Whether `code` seems to make the system call `number` by an instruction of its own or, if
// `through_libc`, by syscall(). This matches bytes without decoding them, so it can be true by chance.
bool code_makes_syscall(const char *code, size_t size, uint32_t number, bool through_libc);
// Whether `code` seems to put `value` in a register. It starts at an instruction, or on x86-64 anywhere. This
// too can be true by chance.
bool code_loads_number(const char *code, size_t size, uint32_t value);
#define NUMBER_LOAD_BYTES 128 // the most that such a load is spread over
