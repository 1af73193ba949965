#include "arch/loads.h"

#include <Zydis/Zydis.h>
#include <string.h>

#define STEPS_MAX 24
#define CALL_REACH 24UL
#define MOV_TO_EAX '\xb8'
#define MOV_TO_EDI '\xbf'

struct value {
    bool known;
    uint64_t word;
};

struct machine {
    const struct memory *memory;
    struct value registers[16];
    uint64_t ip, return_address;
    struct load *loads;
    size_t count;
    bool any_size;
};

static struct value *general_register(struct machine *machine, ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64
               ? &machine->registers[ZydisRegisterGetId(whole)]
               : NULL;
}

static struct value address_of(struct machine *machine, const ZydisDecodedOperandMem *place)
{
    const struct value *base = place->base == ZYDIS_REGISTER_RIP ? &(struct value){true, machine->ip}
                                                                 : general_register(machine, place->base);
    if (!base || place->index != ZYDIS_REGISTER_NONE || place->segment == ZYDIS_REGISTER_FS)
        return (struct value){0};
    return (struct value){base->known, base->word + (uint64_t)place->disp.value};
}

static struct value evaluate(struct machine *machine, const ZydisDecodedOperand *operand, bool listed)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return (struct value){operand->imm.is_relative, machine->ip + operand->imm.value.u};
    bool is_load = operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type == ZYDIS_MEMOP_TYPE_MEM;
    if (operand->size != 64 && !(is_load && machine->any_size))
        return (struct value){0};
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return *(general_register(machine, operand->reg.value) ?: &(struct value){0});
    struct value value = address_of(machine, &operand->mem);
    if (!value.known || operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
        return value;
    if (listed && machine->count < LOADS_MAX)
        machine->loads[machine->count++] =
            (struct load){value.word, operand->mem.disp.value, operand->size / 8U};
    if (operand->size != 64)
        return (struct value){0};
    if (!memory_read(machine->memory, value.word, &value.word, sizeof value.word))
        value.word = 0;
    return value;
}

static void compute(struct machine *machine, const ZydisDecodedInstruction *instruction,
                    const ZydisDecodedOperand *operands)
{
    bool moves = instruction->mnemonic == ZYDIS_MNEMONIC_MOV || instruction->mnemonic == ZYDIS_MNEMONIC_LEA;
    struct value result = {0};
    for (size_t i = 0; i < instruction->operand_count_visible; i++)
        if (operands[i].actions != ZYDIS_OPERAND_ACTION_WRITE)
            result = evaluate(machine, &operands[i], true);
    for (size_t i = 0; i < instruction->operand_count; i++)
        if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
            general_register(machine, operands[i].reg.value))
            *general_register(machine, operands[i].reg.value) = moves ? result : (struct value){0};
}

static bool step(struct machine *machine)
{
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    size_t size = memory_read_some(machine->memory, machine->ip, bytes, sizeof bytes);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction, operands)))
        return false;
    machine->ip += instruction.length;
    if (instruction.mnemonic == ZYDIS_MNEMONIC_RET) {
        machine->ip = machine->return_address;
        machine->return_address = 0;
        return machine->ip != 0;
    }
    if (instruction.mnemonic == ZYDIS_MNEMONIC_CALL) {
        struct value callee = evaluate(machine, &operands[0], false);
        bool nested = machine->return_address != 0;
        machine->return_address = machine->ip;
        machine->ip = callee.word;
        return callee.known && !nested;
    }
    compute(machine, &instruction, operands);
    return instruction.mnemonic != ZYDIS_MNEMONIC_JMP;
}

static size_t follow(struct machine machine)
{
    for (int steps = 0; steps < STEPS_MAX && step(&machine);)
        steps++;
    return machine.count;
}

size_t loads_list(const struct memory *memory, uint64_t function, struct load loads[LOADS_MAX])
{
    return follow((struct machine){.memory = memory, .ip = function, .loads = loads});
}

size_t loads_list_any_size(const struct memory *memory, uint64_t function, struct load loads[LOADS_MAX])
{
    return follow((struct machine){.memory = memory, .ip = function, .loads = loads, .any_size = true});
}

// lea disp32(%rip), any register
uint64_t instruction_address_taken(const uint8_t *code, uint64_t address)
{
    int32_t displacement;
    memcpy(&displacement, code + 3, sizeof displacement);
    return (code[0] & 0xfb) == 0x48 && code[1] == 0x8d && (code[2] & 0xc7) == 5
               ? address + CODE_MATCH_BYTES + (uint64_t)displacement
               : 0;
}

// For a displacement that ends its instruction.
static uint64_t relative_target(const uint8_t *code, uint64_t address)
{
    int32_t displacement;
    memcpy(&displacement, code, sizeof displacement);
    return address + sizeof displacement + (uint64_t)displacement;
}

uint64_t instruction_variable(const uint8_t *code, uint64_t address)
{
    return (code[0] & 0xc7) == 5 ? relative_target(code + 1, address + 1) : 0;
}

uint64_t instruction_branch(const uint8_t *code, uint64_t address, bool *is_call)
{
    *is_call = code[0] == 0xe8;
    if (*is_call || code[0] == 0xe9)
        return relative_target(code + 1, address + 1);
    return code[0] == 0x0f && (code[1] & 0xf0) == 0x80 ? relative_target(code + 2, address + 2) : 0;
}

uint64_t loads_tls_argument(const struct memory *memory, uint64_t function)
{
    static const uint8_t load_argument[] = {0x66, 0x48, 0x8d, 0x3d}; // data16 lea OFFSET(%rip), %rdi
    uint8_t code[32] = {0};
    memory_read(memory, function, code, sizeof code);
    const uint8_t *found = memmem(code, sizeof code - sizeof(int32_t), load_argument, sizeof load_argument);
    return found ? instruction_address_taken(found + 1, function + (uint64_t)(found + 1 - code)) : 0;
}

uint64_t loads_tls_descriptor(const struct memory *memory, uint64_t function)
{
    static const uint8_t load[] = {0x48, 0x8d, 0x05},
                         call[] = {0xff, 0x10}; // lea OFFSET(%rip), %rax; call *(%rax)
    uint8_t code[48] = {0};
    memory_read(memory, function, code, sizeof code);
    const uint8_t *found = memmem(code, sizeof code - sizeof(int32_t), load, sizeof load);
    return found && memmem(found, (size_t)(code + sizeof code - found), call, sizeof call)
               ? instruction_address_taken(found, function + (uint64_t)(found - code))
               : 0;
}

// Whether `mov $number` with this opcode is soon followed by `next`.
static bool moves_number(const char *code, size_t size, char opcode, uint32_t number, const char *next)
{
    char mov[1 + sizeof number] = {opcode};
    memcpy(mov + 1, &number, sizeof number);
    const char *end = code + size;
    for (const char *at = code; (at = memmem(at, (size_t)(end - at), mov, sizeof mov)); at++)
        if (memmem(at, MIN((size_t)(end - at), CALL_REACH), next, strlen(next)))
            return true;
    return false;
}

bool code_makes_syscall(const char *code, size_t size, uint32_t number, bool through_libc)
{
    return moves_number(code, size, MOV_TO_EAX, number, "\x0f\x05") ||
           (through_libc && moves_number(code, size, MOV_TO_EDI, number, ""));
}

bool code_loads_number(const char *code, size_t size, uint32_t value)
{
    return memmem(code, size, &value, sizeof value);
}
