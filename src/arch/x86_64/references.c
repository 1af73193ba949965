#include "arch/references.h"

#include <Zydis/Zydis.h>

static enum reference_kind kind_of(ZydisMnemonic mnemonic, const ZydisDecodedOperand *operand)
{
    if (mnemonic == ZYDIS_MNEMONIC_LEA)
        return REFERENCE_ADDRESS;
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return mnemonic == ZYDIS_MNEMONIC_CALL ? REFERENCE_CALL : REFERENCE_OTHER;
    return mnemonic == ZYDIS_MNEMONIC_MOV && operand->size == 64 &&
                   operand->actions == ZYDIS_OPERAND_ACTION_READ
               ? REFERENCE_WORD
               : REFERENCE_OTHER;
}

static bool is_fixed(ZydisMnemonic mnemonic, const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY
               ? operand->mem.base == ZYDIS_REGISTER_RIP
               : operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && mnemonic == ZYDIS_MNEMONIC_CALL;
}

void references_list(const uint8_t *code, struct range place, reference_list *references)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (uint64_t at = place.start;
         at < place.end && ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code + (at - place.start),
                                                               place.end - at, &instruction, operands));
         at += instruction.length) {
        for (size_t i = 0; i < instruction.operand_count_visible; i++) {
            ZyanU64 address;
            if (is_fixed(instruction.mnemonic, &operands[i]) &&
                ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&instruction, &operands[i], at, &address)))
                vec_push(references,
                         (struct reference){kind_of(instruction.mnemonic, &operands[i]), address});
        }
    }
}
