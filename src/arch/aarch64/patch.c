// A patch is one `b`. A landing pad at the entry must stay, so it then replaces the second instruction. If
// the pad has signed the return address, the stub takes the signature off and the trampoline puts it back.
#include "arch/patch.h"

#include "arch/aarch64/instructions.h"
#include "base/memory.h"

#define JUMP_TARGET_ALIGN 16
#define MOV_X5_FRAME 0xaa1d03e5U

static uint32_t first_instruction(const struct function_code *function)
{
    return function && function->available >= INSTRUCTION_BYTES ? instruction_at(function->bytes) : NOP;
}

static bool signs_return(uint32_t instruction)
{
    return instruction == PACIASP || instruction == PACIBSP;
}

// The same test, which skips the jump to what follows in the function.
static void move_conditional(uint32_t instruction, uint64_t address, struct code *out)
{
    uint32_t offset_bits = (IS_TBZ(instruction) ? 0x3fffU : 0x7ffffU) << 5;
    emit(out, (instruction & ~offset_bits) | 2 << 5);
    emit(out, B(address + INSTRUCTION_BYTES - code_here(out)));
    emit_jump(out, branch_target(instruction, address), X_SCRATCH);
}

static bool move_literal_load(uint32_t instruction, uint64_t address, struct code *out, struct error *err)
{
    static const uint32_t loads[] = {0xb9400000, 0xf9400000, 0xb9800000}; // ldr w, ldr x, ldrsw
    unsigned kind = instruction >> 30;
    if (field(instruction, 26, 1) || kind >= COUNT_OF(loads) || RD(instruction) == X_STACK)
        return error_set(err, "it starts with a load that cannot be moved");
    emit_load(out, RD(instruction), address + INSTRUCTION_BYTES * signed_field(instruction, 5, 19));
    emit(out, loads[kind] | RD(instruction) << 5 | RD(instruction));
    return true;
}

static bool move(uint32_t instruction, uint64_t address, struct code *out, struct error *err)
{
    if (IS_TRAP(instruction))
        return error_set(err, "someone else has a breakpoint on it");
    if (IS_BLR(instruction) || instruction == SVC)
        return error_set(err, "it starts with a call that would return into the patch");
    if (IS_LITERAL_LOAD(instruction))
        return move_literal_load(instruction, address, out, err);
    if (IS_BL(instruction)) // it returns into the function, so stacks stay true
        emit_load(out, X_LINK, address + INSTRUCTION_BYTES);
    if (IS_B(instruction) || IS_BL(instruction))
        emit_jump(out, branch_target(instruction, address), X_SCRATCH);
    else if (IS_CONDITIONAL(instruction))
        move_conditional(instruction, address, out);
    else if (IS_ADR(instruction) || IS_ADRP(instruction))
        emit_load(out, RD(instruction), relative_address(instruction, address));
    else
        emit(out, instruction);
    return true;
}

static bool check_branches(const struct function_code *function, uint64_t patched, struct error *err)
{
    size_t size = MIN(function->size, function->available);
    for (size_t offset = 0; offset + INSTRUCTION_BYTES <= size; offset += INSTRUCTION_BYTES) {
        uint32_t instruction = instruction_at(function->bytes + offset);
        uint64_t target = branch_target(instruction, function->address + offset);
        if (target >= function->address && target <= patched && !IS_BL(instruction))
            return error_set(err, "a branch at +%zu leads back into its first bytes", offset);
    }
    return true;
}

bool relocate_entry(const struct function_code *function, uint64_t stub, struct code *trampoline,
                    struct patch *patch, struct error *err)
{
    uint32_t first = first_instruction(function);
    size_t offset = IS_BTI(first) || signs_return(first) ? INSTRUCTION_BYTES : 0;
    uint64_t address = function->address + offset;
    if (function->available < offset + PATCH_BYTES)
        return error_set(err, "its code cannot be read");
    if (!code_reaches(address, stub) || !code_reaches(address, code_here(trampoline) + KIB))
        return error_set(err, "no address within reach of a jump is free");
    *patch = (struct patch){.address = address, .trampoline = code_here(trampoline), .steps = 1};
    memcpy(patch->original, function->bytes + offset, PATCH_BYTES);
    memcpy(patch->jump, &(uint32_t){B(stub - address)}, PATCH_BYTES);
    if (signs_return(first))
        emit(trampoline, first);
    if (!move(instruction_at(patch->original), address, trampoline, err))
        return false;
    emit(trampoline, B(address + PATCH_BYTES - code_here(trampoline)));
    return check_branches(function, address, err);
}

uint64_t emit_hook_stub(struct code *code, const struct function_code *function, uint64_t hook,
                        uint64_t handler, bool saving)
{
    while (code_here(code) % JUMP_TARGET_ALIGN)
        emit(code, 0);
    uint64_t start = code_here(code);
    if (signs_return(first_instruction(function)))
        emit(code, first_instruction(function) | AUTHENTICATES);
    emit_load(code, saving ? X_SECOND_SCRATCH : 4, hook);
    if (!saving)
        emit(code, MOV_X5_FRAME);
    if (code_reaches(code_here(code), handler)) {
        emit(code, B(handler - code_here(code)));
    } else { // not `ret`, which would upset the prediction of returns
        emit_load(code, X_SCRATCH, handler);
        emit(code, 0xd61f0000U | X_SCRATCH << 5);
    }
    return start;
}
