#include "arch/footprint.h"

#include "arch/aarch64/values.h"

#define DESTINATION_AND_SOURCE 0x3ffU

static void add_branch(struct footprint *footprint, const struct function_code *function, uint32_t i,
                       uint64_t address)
{
    uint64_t target = branch_target(i, address);
    if (!IS_RET(i) && target - function->address >= function->size)
        vec_push(IS_BL(i) || IS_BLR(i) ? &footprint->calls : &footprint->jumps, target);
}

// An instruction with an immediate stands for that constant, without its registers.
bool footprint_read(struct footprint *footprint, const struct function_code *function)
{
    struct values values = {0};
    *footprint = (struct footprint){0};
    if (!function->size || function->available < function->size)
        return false;
    for (size_t offset = 0; offset + INSTRUCTION_BYTES <= function->size; offset += INSTRUCTION_BYTES) {
        uint32_t i = instruction_at(function->bytes + offset);
        uint64_t address = function->address + offset;
        struct use use = values_step(&values, i, address);
        bool on_stack = RN(i) == X_STACK || RN(i) == X_FRAME;
        footprint->uses_memory |= IS_MEMORY_ACCESS(i) && !on_stack;
        if (branch_target(i, address) || IS_INDIRECT(i))
            add_branch(footprint, function, i, address);
        else if (use.kind)
            vec_push(&footprint->variables, use.address);
        else if ((i & 0x1f800000) == 0x12800000) // a move of 16 bits
            vec_push(&footprint->constants, field(i, 5, 18));
        else if (!on_stack && !IS_ADRP(i) &&
                 ((i & 0x1c000000) == 0x10000000 || (i & 0x3b000000) == 0x39000000))
            vec_push(&footprint->constants, i & ~DESTINATION_AND_SOURCE);
    }
    return true;
}
