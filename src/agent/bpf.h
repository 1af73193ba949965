// The subset of classic BPF that seccomp allows. The inspector uses it too.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct seccomp_program {
    struct sock_filter *code;
    size_t length;
};

struct bpf_machine {
    uint32_t a, x, scratch[BPF_MEMWORDS];
    const struct seccomp_data *data;
};

static inline bool bpf_load(const struct bpf_machine *machine, struct sock_filter op, uint32_t *value)
{
    if (BPF_MODE(op.code) == BPF_ABS && op.k <= sizeof *machine->data - 4)
        __builtin_memcpy(value, (const char *)machine->data + op.k, 4);
    else if (BPF_MODE(op.code) == BPF_MEM && op.k < BPF_MEMWORDS)
        *value = machine->scratch[op.k];
    else if (BPF_MODE(op.code) == BPF_IMM)
        *value = op.k;
    else if (BPF_MODE(op.code) == BPF_LEN)
        *value = sizeof *machine->data;
    else
        return false;
    return true;
}

static inline bool bpf_compute(uint32_t *a, unsigned operation, uint32_t operand)
{
    switch (operation) {
    // clang-format off
    case BPF_ADD: *a += operand; return true;
    case BPF_SUB: *a -= operand; return true;
    case BPF_MUL: *a *= operand; return true;
    case BPF_AND: *a &= operand; return true;
    case BPF_OR:  *a |= operand; return true;
    case BPF_XOR: *a ^= operand; return true;
    case BPF_LSH: *a <<= operand & 31; return true;
    case BPF_RSH: *a >>= operand & 31; return true;
    case BPF_NEG: *a = -*a; return true;
    case BPF_DIV: *a /= operand ?: 1; return operand != 0;
    default: return false;
        // clang-format on
    }
}

static inline uint32_t bpf_jump(struct sock_filter op, uint32_t a, uint32_t operand)
{
    unsigned test = BPF_OP(op.code);
    if (test == BPF_JA)
        return op.k;
    bool taken = test == BPF_JEQ   ? a == operand
                 : test == BPF_JGT ? a > operand
                 : test == BPF_JGE ? a >= operand
                                   : a & operand;
    return taken ? op.jt : op.jf;
}

// Runs a program as the kernel would. One that is not valid kills.
static inline uint32_t seccomp_evaluate(const struct seccomp_program *program,
                                        const struct seccomp_data *data)
{
    struct bpf_machine machine = {.data = data};
    bool valid = true;
    for (size_t at = 0; valid && at < program->length; at++) {
        struct sock_filter op = program->code[at];
        unsigned class = BPF_CLASS(op.code);
        uint32_t operand = BPF_SRC(op.code) == BPF_X ? machine.x : op.k;
        if (class == BPF_RET)
            return BPF_RVAL(op.code) == BPF_A ? machine.a : op.k;
        if (class == BPF_LD || class == BPF_LDX)
            valid = bpf_load(&machine, op, class == BPF_LD ? &machine.a : &machine.x);
        else if (class == BPF_ST || class == BPF_STX)
            machine.scratch[op.k % BPF_MEMWORDS] = class == BPF_ST ? machine.a : machine.x;
        else if (class == BPF_ALU)
            valid = bpf_compute(&machine.a, BPF_OP(op.code), operand);
        else if (class == BPF_JMP)
            at += bpf_jump(op, machine.a, operand);
        else if (BPF_MISCOP(op.code) == BPF_TAX)
            machine.x = machine.a;
        else
            machine.a = machine.x;
    }
    return SECCOMP_RET_KILL_PROCESS;
}

static inline bool seccomp_action_allows(uint32_t result)
{
    uint32_t action = result & SECCOMP_RET_ACTION_FULL;
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
}
