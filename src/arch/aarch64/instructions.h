// The instructions that we read or write, by the encodings of the Arm Architecture Reference Manual.
#pragma once

#include "arch/code.h"

#include <stdbool.h>
#include <string.h>

#define INSTRUCTION_BYTES 4UL

enum {
    X_CALL_NUMBER = 8,
    X_SCRATCH = 16, // this and the next may be overwritten on the way into any function
    X_SECOND_SCRATCH = 17,
    X_GOROUTINE = 28,
    X_FRAME = 29,
    X_LINK = 30,
    X_STACK = 31, // or the register that reads as 0
};

#define SVC 0xd4000001U
#define NOP 0xd503201fU
#define PACIASP 0xd503233fU
#define PACIBSP 0xd503237fU
#define AUTHENTICATES 0x80U         // turns either into the instruction that undoes it
#define BRANCH_TYPE_BITS (3U << 10) // of PSTATE: the thread has just taken an indirect branch

static inline uint32_t instruction_at(const uint8_t *code)
{
    uint32_t instruction;
    memcpy(&instruction, code, sizeof instruction);
    return instruction;
}

static inline uint64_t field(uint32_t instruction, unsigned lowest, unsigned bits)
{
    return instruction >> lowest & ((1U << bits) - 1);
}

static inline uint64_t signed_field(uint32_t instruction, unsigned lowest, unsigned bits)
{
    uint64_t sign = 1ULL << (bits - 1);
    return (field(instruction, lowest, bits) ^ sign) - sign;
}

// The destination, or what is stored or tested; and the first source, or the base of an address.
#define RD(instruction) ((unsigned)field(instruction, 0, 5))
#define RN(instruction) ((unsigned)field(instruction, 5, 5))

#define IS_B(i) (((i)&0xfc000000) == 0x14000000)
#define IS_BL(i) (((i)&0xfc000000) == 0x94000000)
#define IS_B_COND(i) (((i)&0xff000000) == 0x54000000)
#define IS_CBZ(i) (((i)&0x7e000000) == 0x34000000) // or cbnz
#define IS_TBZ(i) (((i)&0x7e000000) == 0x36000000) // or tbnz
#define IS_CONDITIONAL(i) (IS_B_COND(i) || IS_CBZ(i) || IS_TBZ(i))
#define IS_INDIRECT(i) (((i)&0xfe000000) == 0xd6000000) // br, blr, ret, and those that authenticate
#define IS_BLR(i) (IS_INDIRECT(i) && field(i, 21, 3) == 1)
#define IS_RET(i) (IS_INDIRECT(i) && field(i, 21, 4) == 2)
#define IS_TRAP(i) (((i)&0xffe0001f) == 0xd4200000 || (i) >> 16 == 0) // brk, udf
#define IS_HINT(i) (((i)&0xfffff01f) == NOP)
#define IS_BTI(i) (((i)&0xffffff3f) == 0xd503241f)
#define IS_ADR(i) (((i)&0x9f000000) == 0x10000000)
#define IS_ADRP(i) (((i)&0x9f000000) == 0x90000000)
#define IS_ADD_IMMEDIATE(i) (((i)&0xff800000) == 0x91000000) // of 64 bits
#define IS_MOVZ(i) (((i)&0x7f800000) == 0x52800000)
#define IS_MOV_REGISTER(i) (((i)&0xffe0ffe0) == 0xaa0003e0) // of 64 bits
#define IS_LITERAL_LOAD(i) (((i)&0x3b000000) == 0x18000000)
#define IS_MEMORY_ACCESS(i) (((i)&0x0a000000) == 0x08000000)
#define IS_SCALABLE(i) (((i)&0x1e000000) == 0x04000000) // of SVE

// Where a direct branch or call at `address` goes; 0 for any other instruction.
static inline uint64_t branch_target(uint32_t instruction, uint64_t address)
{
    if (IS_B(instruction) || IS_BL(instruction))
        return address + INSTRUCTION_BYTES * signed_field(instruction, 0, 26);
    return IS_CONDITIONAL(instruction)
               ? address + INSTRUCTION_BYTES * signed_field(instruction, 5, IS_TBZ(instruction) ? 14 : 19)
               : 0;
}

// The result of an `adr` or `adrp` at `address`.
static inline uint64_t relative_address(uint32_t instruction, uint64_t address)
{
    uint64_t offset = signed_field(instruction, 5, 19) << 2 | field(instruction, 29, 2);
    return IS_ADRP(instruction) ? (address & ~4095ULL) + (offset << 12) : address + offset;
}

static inline uint64_t added_immediate(uint32_t instruction)
{
    return field(instruction, 10, 12) << 12 * field(instruction, 22, 1);
}

static inline void emit_bytes(struct code *code, const void *bytes, size_t size)
{
    if (code->size + size <= code->capacity)
        memcpy(code->bytes + code->size, bytes, size);
    code->size += size;
}

static inline void emit(struct code *code, uint32_t instruction)
{
    emit_bytes(code, &instruction, sizeof instruction);
}

#define MOVZ(reg, value) (0xd2800000U | (uint32_t)(value) << 5 | (reg))
#define MOVN(reg, value) (0x92800000U | (uint32_t)(value) << 5 | (reg))
#define MOVK(reg, value, part) (0xf2800000U | (part) << 21 | (uint32_t)(value) << 5 | (reg))
#define RET(reg) (0xd65f0000U | (reg) << 5) // the one indirect jump that needs no landing pad
// `distance` is in bytes.
#define B(distance) (0x14000000U | (uint32_t)((distance) >> 2 & 0x3ffffff))
#define CBNZ(reg, distance) (0xb5000000U | (uint32_t)((distance) >> 2 & 0x7ffff) << 5 | (reg))

static inline void emit_load(struct code *code, unsigned reg, uint64_t value)
{
    emit(code, MOVZ(reg, value & 0xffff));
    for (uint32_t part = 1; part < 4; part++)
        if (value >> 16 * part & 0xffff)
            emit(code, MOVK(reg, value >> 16 * part & 0xffff, part));
}

static inline bool code_reaches(uint64_t from, uint64_t to)
{
    return (from > to ? from - to : to - from) < (128ULL << 20);
}

// Overwrites `scratch` if it is far.
static inline void emit_jump(struct code *code, uint64_t to, unsigned scratch)
{
    if (code_reaches(code_here(code), to)) {
        emit(code, B(to - code_here(code)));
    } else {
        emit_load(code, scratch, to);
        emit(code, RET(scratch));
    }
}
