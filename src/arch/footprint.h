// What a function's machine code refers to. Two functions that were compiled from the same source have the
// same footprint, whichever registers and order the compiler chose.
#pragma once

#include "arch/patch.h"
#include "base/vec.h"

typedef VEC(uint64_t) footprint_values;

struct footprint {
    footprint_values variables;    // addresses of static data
    footprint_values constants;    // immediates and displacements, apart from the stack pointer's
    footprint_values calls, jumps; // targets outside the function; 0 stands for an indirect one
    bool uses_memory;              // other than its stack
};

// False if the code cannot be decoded. Call footprint_deinit() even on failure.
bool footprint_read(struct footprint *footprint, const struct function_code *function);

static inline void footprint_deinit(struct footprint *footprint)
{
    vec_deinit(&footprint->variables);
    vec_deinit(&footprint->constants);
    vec_deinit(&footprint->calls);
    vec_deinit(&footprint->jumps);
}
