#include "arch/flow.h"

#include "arch/aarch64/values.h"
#include "arch/cpu.h"
#include "arch/loads.h"

#define BR_X17 0xd61f0220

static enum flow_kind kind_of(uint32_t i)
{
    if (IS_BL(i) || IS_BLR(i))
        return FLOW_CALL;
    if (IS_RET(i) || IS_TRAP(i))
        return FLOW_END;
    if (IS_B(i) || IS_INDIRECT(i))
        return FLOW_JUMP;
    return IS_CONDITIONAL(i) ? FLOW_BRANCH : i == NOP ? FLOW_PADDING : FLOW_ON;
}

// For an `and` whose mask is one run of ones, rotated, in the whole register.
static uint64_t cleared_by(uint32_t i)
{
    unsigned width = i >> 31 ? 64 : 32, ones = (unsigned)field(i, 10, 6) + 1,
             turn = (unsigned)field(i, 16, 6);
    if ((i & 0x7f800000) != 0x12000000 || field(i, 22, 1) != i >> 31 || ones >= width || turn >= width)
        return 0;
    uint64_t run = (1ULL << ones) - 1, mask = turn ? run >> turn | run << (width - turn) : run;
    return ~mask & UINT64_MAX >> (64 - width);
}

bool flow_decode(const uint8_t *code, size_t size, uint64_t address, struct flow *flow)
{
    uint8_t bytes[CODE_MATCH_BYTES] = {0};
    if (size < INSTRUCTION_BYTES || address % INSTRUCTION_BYTES)
        return false;
    uint32_t i = instruction_at(memcpy(bytes, code, MIN(size, sizeof bytes)));
    *flow = (struct flow){.kind = kind_of(i),
                          .next = address + INSTRUCTION_BYTES,
                          .target = branch_target(i, address),
                          .constant = flow_match_constant(bytes, address),
                          .cleared_bits = cleared_by(i)};
    return true;
}

uint64_t flow_match_constant(const uint8_t *code, uint64_t address)
{
    return instruction_address_taken(code, address);
}

// adrp x16; ldr x17, [x16, ...]; add x16; br x17
uint64_t flow_match_plt_entry(const uint8_t *code, uint64_t address)
{
    uint32_t first = instruction_at(code), last = instruction_at(code + 3 * INSTRUCTION_BYTES);
    return IS_ADRP(first) && RD(first) == 16 && last == BR_X17 ? instruction_variable(code, address) : 0;
}
