#include "arch/footprint.h"

#include <Zydis/Zydis.h>

static void add_memory(struct footprint *footprint, const ZydisDecodedOperandMem *place, uint64_t next)
{
    if (place->base == ZYDIS_REGISTER_RSP)
        return;
    footprint->uses_memory |= place->type != ZYDIS_MEMOP_TYPE_AGEN;
    if (place->base == ZYDIS_REGISTER_RIP)
        vec_push(&footprint->variables, next + (uint64_t)place->disp.value);
    else
        vec_push(&footprint->constants, (uint64_t)place->disp.value);
}

static void add_instruction(struct footprint *footprint, const struct function_code *function, uint64_t next,
                            const ZydisDecodedInstruction *instruction, const ZydisDecodedOperand *operands)
{
    ZydisInstructionCategory category = instruction->meta.category;
    if (category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_COND_BR ||
        category == ZYDIS_CATEGORY_UNCOND_BR) {
        uint64_t target = instruction->raw.imm[0].is_relative ? next + instruction->raw.imm[0].value.u : 0;
        if (target - function->address >= function->size)
            vec_push(category == ZYDIS_CATEGORY_CALL ? &footprint->calls : &footprint->jumps, target);
        return;
    }
    if (instruction->mnemonic == ZYDIS_MNEMONIC_NOP || !instruction->operand_count_visible ||
        (operands->type == ZYDIS_OPERAND_TYPE_REGISTER && operands->reg.value == ZYDIS_REGISTER_RSP))
        return;
    for (size_t i = 0; i < instruction->operand_count_visible; i++) {
        if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            add_memory(footprint, &operands[i].mem, next);
        else if (operands[i].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            vec_push(&footprint->constants, operands[i].imm.value.u);
    }
}

bool footprint_read(struct footprint *footprint, const struct function_code *function)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    *footprint = (struct footprint){0};
    if (!function->size || function->available < function->size)
        return false;
    for (size_t offset = 0; offset < function->size;) {
        if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, function->bytes + offset, function->size - offset,
                                                 &instruction, operands)))
            return false;
        offset += instruction.length;
        add_instruction(footprint, function, function->address + offset, &instruction, operands);
    }
    return true;
}
