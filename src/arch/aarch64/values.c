#include "arch/aarch64/values.h"

#include "arch/cpu.h"

#define CALLEE_SAVED 0x3ff80000U

static bool is_known(const struct values *values, unsigned reg)
{
    return reg != X_STACK && values->known >> reg & 1;
}

// The forms that add a constant to a register, and leave that as it is.
static struct use decode_access(uint32_t i)
{
    struct use use = {.is_vector = field(i, 26, 1), .bytes = 1U << (i >> 30)};
    bool loads = field(i, 22, use.is_vector ? 1 : 2);
    if (use.is_vector && field(i, 23, 1))
        use.bytes = 16;
    if ((i & 0x3b000000) == 0x39000000) {
        use.displacement = (int64_t)(field(i, 10, 12) * use.bytes);
    } else if ((i & 0x3b200c00) == 0x38000000) { // unscaled
        use.displacement = (int64_t)signed_field(i, 12, 9);
    } else if ((use.is_pair = (i & 0x3b800000) == 0x29000000)) {
        use.bytes = 4U << (use.is_vector ? i >> 30 : i >> 31);
        use.displacement = (int64_t)(signed_field(i, 15, 7) * use.bytes);
        loads = field(i, 22, 1);
    } else if ((i & 0x3f000000) == 0x08000000) { // acquiring, releasing and exclusive
        loads = field(i, 22, 1);
    } else {
        return (struct use){0};
    }
    use.kind = loads ? USE_LOAD : USE_STORE;
    return use;
}

static struct use step_access(struct values *values, uint32_t i)
{
    struct use use = decode_access(i);
    bool is_constant = use.kind && is_known(values, RN(i));
    use.address = is_constant ? values->of[RN(i)] + (uint64_t)use.displacement : 0;
    bool is_pair = (i & 0x3a000000) == 0x28000000;
    if (use.kind != USE_STORE && !field(i, 26, 1))
        values->known &= ~(1U << RD(i) | (is_pair ? 1U << field(i, 10, 5) : 0));
    if (is_pair ? field(i, 23, 1) : (i & 0x3b200400) == 0x38000400) // it moves its base
        values->known &= ~(1U << RN(i));
    return is_constant ? use : (struct use){0};
}

struct use values_step(struct values *values, uint32_t i, uint64_t address)
{
    unsigned moved = (unsigned)field(i, 16, 5);
    if (IS_MEMORY_ACCESS(i))
        return step_access(values, i);
    if (IS_ADR(i) || IS_ADRP(i))
        values_set(values, RD(i), relative_address(i, address));
    else if (IS_ADD_IMMEDIATE(i) && is_known(values, RN(i)))
        values_set(values, RD(i), values->of[RN(i)] + added_immediate(i));
    else if (IS_MOV_REGISTER(i) && is_known(values, moved))
        values_set(values, RD(i), values->of[moved]);
    else if (IS_BL(i) || IS_BLR(i))
        values->known &= CALLEE_SAVED;
    else if ((i & 0x1c000000) != 0x14000000 || (i & 0xfff00000) == 0xd5300000) // no branch or hint; or `mrs`
        values->known &= ~(1U << RD(i));
    return (IS_ADR(i) || IS_ADD_IMMEDIATE(i)) && is_known(values, RD(i))
               ? (struct use){.kind = USE_ADDRESS, .address = values->of[RD(i)]}
               : (struct use){0};
}

struct use values_first_use(const uint8_t *code, uint64_t address, bool whole)
{
    struct values values = {0};
    if (address % INSTRUCTION_BYTES || !(IS_ADRP(instruction_at(code)) || IS_ADR(instruction_at(code))))
        return (struct use){0};
    for (size_t at = 0; at < CODE_MATCH_BYTES && (!at || values.known); at += INSTRUCTION_BYTES) {
        uint32_t i = instruction_at(code + at);
        if (at && (IS_ADRP(i) || IS_ADR(i))) { // another address
            values.known &= ~(1U << RD(i));
            continue;
        }
        struct use use = values_step(&values, i, address + at);
        if (whole ? use.kind == USE_ADDRESS : use.kind != USE_NONE)
            return use;
    }
    return (struct use){0};
}
