#include "arch/flow.h"

#include "arch/loads.h"

#include <Zydis/Zydis.h>
#include <string.h>

#define MOV_TO_REGISTER 0xb8 // plus its number; a program at a fixed address uses this

static enum flow_kind kind_of(const ZydisDecodedInstruction *instruction)
{
    switch (instruction->meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
        return FLOW_PADDING;
    case ZYDIS_CATEGORY_CALL:
        return FLOW_CALL;
    case ZYDIS_CATEGORY_COND_BR:
        return FLOW_BRANCH;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return FLOW_JUMP;
    case ZYDIS_CATEGORY_RET:
    case ZYDIS_CATEGORY_INTERRUPT:
        return FLOW_END;
    default:
        return instruction->mnemonic == ZYDIS_MNEMONIC_UD2 ? FLOW_END : FLOW_ON;
    }
}

bool flow_decode(const uint8_t *code, size_t size, uint64_t address, struct flow *flow)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, &instruction)))
        return false;
    *flow = (struct flow){.kind = kind_of(&instruction), .next = address + instruction.length};
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH] = {0};
    flow->constant = flow_match_constant(memcpy(bytes, code, instruction.length), address);
    uint64_t immediate = instruction.raw.imm[0].value.u;
    if (instruction.raw.imm[0].is_relative)
        flow->target = flow->next + immediate;
    else if (flow->kind == FLOW_CALL && instruction.attributes & ZYDIS_ATTRIB_IS_RELATIVE)
        flow->pointer = flow->next + (uint64_t)instruction.raw.disp.value;
    if (instruction.mnemonic == ZYDIS_MNEMONIC_AND && instruction.raw.imm[0].size)
        flow->cleared_bits = ~immediate & UINT64_MAX >> (64 - instruction.operand_width);
    return true;
}

uint64_t flow_match_constant(const uint8_t *code, uint64_t address)
{
    uint32_t constant;
    memcpy(&constant, code + 1, sizeof constant);
    return (code[0] & ~7) == MOV_TO_REGISTER ? constant : instruction_address_taken(code, address);
}

// None is recognised, so a call through the PLT is taken to return.
uint64_t flow_match_plt_entry(const uint8_t *code, uint64_t address)
{
    (void)code, (void)address;
    return 0;
}
