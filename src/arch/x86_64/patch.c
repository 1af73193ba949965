#include "arch/patch.h"
#include "arch/x86_64/emit.h"

#include <Zydis/Zydis.h>

#define JUMP_TARGET_ALIGN 32
#define MODRM_JUMP_RELATIVE 0x25 // after 0xff: jmp *disp(%rip)

static bool decode(const struct function_code *function, size_t offset, ZydisDecodedInstruction *instruction)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return offset < function->available &&
           ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, function->bytes + offset,
                                                      function->available - offset, instruction));
}

// Where a relative jump or call goes; 0 for any other instruction.
static uint64_t branch_target(const ZydisDecodedInstruction *instruction, uint64_t address)
{
    return instruction->raw.imm[0].is_relative
               ? address + instruction->length + instruction->raw.imm[0].value.u
               : 0;
}

static bool ends_flow(const ZydisDecodedInstruction *instruction)
{
    return instruction->mnemonic == ZYDIS_MNEMONIC_JMP || instruction->mnemonic == ZYDIS_MNEMONIC_RET;
}

static bool move_branch(const ZydisDecodedInstruction *instruction, uint64_t address, struct code *out,
                        struct error *err)
{
    uint64_t target = branch_target(instruction, address);
    if (!code_reaches(code_here(out), target))
        return error_set(err, "it starts with a branch that goes too far");
    if (instruction->mnemonic == ZYDIS_MNEMONIC_CALL) // it returns into the function, so stacks stay true
        emit_push(out, address + instruction->length);
    else if ((instruction->opcode & 0xf0) == 0x70 || (instruction->opcode & 0xf0) == 0x80) {
        int32_t distance = (int32_t)(target - code_here(out) - 6);
        EMIT(out, 0x0f, 0x80 | (instruction->opcode & 0x0f));
        emit_bytes(out, &distance, sizeof distance);
        return true;
    } else if (instruction->mnemonic != ZYDIS_MNEMONIC_JMP)
        return error_set(err, "it starts with a %s, which cannot be moved",
                         ZydisMnemonicGetString(instruction->mnemonic));
    emit_jump(out, target);
    return true;
}

static bool move(const ZydisDecodedInstruction *instruction, const uint8_t *bytes, uint64_t address,
                 struct code *out, struct error *err)
{
    if (instruction->mnemonic == ZYDIS_MNEMONIC_INT3)
        return error_set(err, "someone else has a breakpoint on it");
    if (branch_target(instruction, address))
        return move_branch(instruction, address, out, err);
    bool calls = instruction->mnemonic == ZYDIS_MNEMONIC_CALL;
    if ((calls && !(instruction->attributes & ZYDIS_ATTRIB_IS_RELATIVE)) ||
        instruction->mnemonic == ZYDIS_MNEMONIC_SYSCALL)
        return error_set(err, "it starts with a call that would return into the patch");
    uint8_t copy[ZYDIS_MAX_INSTRUCTION_LENGTH];
    memcpy(copy, bytes, instruction->length);
    if (calls) { // through the GOT, as with -fno-plt; it is longer than the patch, and returns behind that
        emit_push(out, address + instruction->length);
        copy[instruction->raw.modrm.offset] = MODRM_JUMP_RELATIVE;
    }
    if (instruction->attributes & ZYDIS_ATTRIB_IS_RELATIVE) {
        uint64_t operand = address + (uint64_t)instruction->raw.disp.value;
        if (!code_reaches(code_here(out), operand))
            return error_set(err, "it starts with an operand that lies too far away");
        int32_t distance = (int32_t)(operand - code_here(out));
        memcpy(copy + instruction->raw.disp.offset, &distance, sizeof distance);
    }
    emit_bytes(out, copy, instruction->length);
    return true;
}

// The bytes after a short function are free if they only align the next one.
static bool check_padding(const struct function_code *function, size_t offset, struct error *err)
{
    for (ZydisDecodedInstruction instruction; offset < PATCH_BYTES; offset += instruction.length)
        if ((function->address + offset) % 16 == 0 || !decode(function, offset, &instruction) ||
            (instruction.mnemonic != ZYDIS_MNEMONIC_NOP && instruction.mnemonic != ZYDIS_MNEMONIC_INT3))
            return error_set(err, "it is too short to patch");
    return true;
}

static bool check_branches(const struct function_code *function, struct error *err)
{
    ZydisDecodedInstruction instruction;
    for (size_t offset = 0; offset < function->size; offset += instruction.length) {
        if (!decode(function, offset, &instruction))
            return error_set(err, "its code cannot be decoded at +%zu", offset);
        uint64_t into = branch_target(&instruction, function->address + offset) - function->address;
        if (into < PATCH_BYTES && (into || instruction.mnemonic != ZYDIS_MNEMONIC_CALL))
            return error_set(err, "a branch at +%zu leads back into its first bytes", offset);
    }
    return true;
}

bool relocate_entry(const struct function_code *function, uint64_t stub, struct code *trampoline,
                    struct patch *patch, struct error *err)
{
    if (function->available < PATCH_BYTES)
        return error_set(err, "its code cannot be read");
    *patch = (struct patch){.address = function->address, .trampoline = code_here(trampoline)};
    memcpy(patch->original, function->bytes, PATCH_BYTES);
    emit_jump(&(struct code){.bytes = patch->jump, .capacity = PATCH_BYTES, .address = function->address},
              stub);
    ZydisDecodedInstruction instruction;
    size_t offset = 0;
    do {
        if (!decode(function, offset, &instruction))
            return error_set(err, "its code cannot be decoded at +%zu", offset);
        patch->from[patch->steps] = (uint8_t)offset;
        patch->to[patch->steps++] = (uint8_t)(code_here(trampoline) - patch->trampoline);
        if (!move(&instruction, function->bytes + offset, function->address + offset, trampoline, err))
            return false;
        offset += instruction.length;
    } while (offset < PATCH_BYTES && !ends_flow(&instruction));
    emit_jump(trampoline, function->address + offset);
    return check_padding(function, offset, err) && check_branches(function, err);
}

static void emit_passing(struct code *code, uint64_t hook, uint64_t handler, bool saving)
{
    if (saving) {
        emit_push(code, hook);
    } else {
        emit_load(code, R8, hook);
        EMIT(code, 0x49, 0x89, 0xe9); // mov %rbp, %r9
    }
    emit_jump(code, handler);
}

uint64_t emit_hook_stub(struct code *code, const struct function_code *function, uint64_t hook,
                        uint64_t handler, bool saving)
{
    (void)function;
    emit_align(code, JUMP_TARGET_ALIGN);
    uint64_t start = code_here(code);
    emit_passing(code, hook, handler, saving);
    emit_align(code, JUMP_TARGET_ALIGN);
    return start;
}
