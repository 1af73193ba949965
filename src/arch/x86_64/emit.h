// Writing machine code.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "arch/code.h"

// As instructions number them.
enum reg {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11
};

static inline void emit_bytes(struct code *code, const void *bytes, size_t size)
{
    if (code->size + size <= code->capacity)
        memcpy(code->bytes + code->size, bytes, size);
    code->size += size;
}

#define EMIT(code, ...) \
    emit_bytes(code, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static inline void emit_align(struct code *code, size_t unit)
{
    while (code_here(code) % unit)
        EMIT(code, 0xcc);
}

static inline void emit_load(struct code *code, enum reg reg, uint64_t value)
{
    EMIT(code, 0x48 | reg >> 3, 0xb8 | (reg & 7)); // movabs
    emit_bytes(code, &value, sizeof value);
}

// Whether an instruction near `from` can name `to` with 32 bits.
static inline bool code_reaches(uint64_t from, uint64_t to)
{
    return (from > to ? from - to : to - from) < 0x7fff0000;
}

// Keeps every register and the flags. 5 bytes if it is near, else 14.
static inline void emit_jump(struct code *code, uint64_t to)
{
    if (code_reaches(code_here(code), to)) {
        int32_t distance = (int32_t)(to - code_here(code) - 5);
        EMIT(code, 0xe9);
        emit_bytes(code, &distance, sizeof distance);
    } else {
        EMIT(code, 0xff, 0x25, 0, 0, 0, 0); // jmp *0(%rip)
        emit_bytes(code, &to, sizeof to);
    }
}

// Keeps every register and the flags.
static inline void emit_push(struct code *code, uint64_t value)
{
    uint32_t low = (uint32_t)value, high = (uint32_t)(value >> 32);
    EMIT(code, 0x68); // push $low
    emit_bytes(code, &low, sizeof low);
    EMIT(code, 0xc7, 0x44, 0x24, 0x04); // movl $high, 4(%rsp)
    emit_bytes(code, &high, sizeof high);
}
