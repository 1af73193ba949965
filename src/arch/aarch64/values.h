// Following constant addresses through the registers. An address takes two instructions: `adrp` for its page,
// and an addition or an access for the rest.
#pragma once

#include "arch/aarch64/instructions.h"

struct values {
    uint32_t known; // a bit for each register
    uint64_t of[X_STACK];
};

// What one instruction does with a constant address.
struct use {
    enum {
        USE_NONE,
        USE_ADDRESS, // it puts the whole address in a register
        USE_LOAD,
        USE_STORE,
    } kind;
    uint64_t address;
    int64_t displacement;
    size_t bytes; // of each register
    bool is_pair, is_vector;
};

// Applies the instruction at `address`. The destination of a load becomes unknown.
struct use values_step(struct values *values, uint32_t instruction, uint64_t address);

static inline void values_set(struct values *values, unsigned reg, uint64_t value)
{
    if (reg != X_STACK) {
        values->known |= 1U << reg;
        values->of[reg] = value;
    }
}

// The first use of the `adrp` or `adr` at `code`, within CODE_MATCH_BYTES. With `whole`, only USE_ADDRESS.
struct use values_first_use(const uint8_t *code, uint64_t address, bool whole);
