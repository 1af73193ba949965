#include "arch/loads.h"

#include "arch/aarch64/values.h"

#define STEPS_MAX 32
#define CALL_REACH 8 // instructions

struct machine {
    const struct memory *memory;
    struct values values;
    uint64_t pc, return_address;
    struct load *loads;
    size_t count;
    bool any_size;
};

static void load(struct machine *machine, struct use use, unsigned reg)
{
    uint64_t word = 0;
    if ((use.bytes == sizeof word || machine->any_size) && machine->count < LOADS_MAX)
        machine->loads[machine->count++] = (struct load){use.address, use.displacement, use.bytes};
    if (use.bytes != sizeof word)
        return;
    if (!memory_read(machine->memory, use.address, &word, sizeof word))
        word = 0;
    values_set(&machine->values, reg, word);
}

static bool step(struct machine *machine)
{
    uint32_t i;
    uint64_t address = machine->pc;
    if (!memory_read(machine->memory, address, &i, sizeof i))
        return false;
    machine->pc += INSTRUCTION_BYTES;
    if (IS_RET(i)) {
        machine->pc = machine->return_address;
        machine->return_address = 0;
        return machine->pc != 0;
    }
    if (IS_BL(i)) {
        bool nested = machine->return_address != 0;
        machine->return_address = machine->pc;
        machine->pc = branch_target(i, address);
        return !nested;
    }
    struct use use = values_step(&machine->values, i, address);
    if (use.kind == USE_LOAD && !use.is_vector) {
        load(machine, use, RD(i));
        use.address += use.bytes;
        use.displacement += (int64_t)use.bytes;
        if (use.is_pair)
            load(machine, use, (unsigned)field(i, 10, 5));
    }
    return !IS_B(i) && !IS_INDIRECT(i);
}

static size_t follow(struct machine machine)
{
    for (int steps = 0; steps < STEPS_MAX && step(&machine);)
        steps++;
    return machine.count;
}

size_t loads_list(const struct memory *memory, uint64_t function, struct load loads[LOADS_MAX])
{
    return follow((struct machine){.memory = memory, .pc = function, .loads = loads});
}

size_t loads_list_any_size(const struct memory *memory, uint64_t function, struct load loads[LOADS_MAX])
{
    return follow((struct machine){.memory = memory, .pc = function, .loads = loads, .any_size = true});
}

uint64_t instruction_address_taken(const uint8_t *code, uint64_t address)
{
    return values_first_use(code, address, true).address;
}

uint64_t instruction_variable(const uint8_t *code, uint64_t address)
{
    return values_first_use(code, address, false).address;
}

uint64_t instruction_branch(const uint8_t *code, uint64_t address, bool *is_call)
{
    *is_call = IS_BL(instruction_at(code));
    return address % INSTRUCTION_BYTES ? 0 : branch_target(instruction_at(code), address);
}

// Compilers use descriptors here, unless told otherwise.
uint64_t loads_tls_argument(const struct memory *memory, uint64_t function)
{
    (void)memory, (void)function;
    return 0;
}

// The ABI has the descriptor's address in x0 at the call. The function may leave that to one that it calls.
uint64_t loads_tls_descriptor(const struct memory *memory, uint64_t function)
{
    struct values values = {0};
    uint32_t i;
    for (int steps = 0; steps < STEPS_MAX && memory_read(memory, function, &i, sizeof i); steps++) {
        if (IS_INDIRECT(i))
            return IS_BLR(i) && values.known & 1 ? values.of[0] : 0;
        values_step(&values, i, function);
        function = IS_BL(i) ? branch_target(i, function) : function + INSTRUCTION_BYTES;
    }
    return 0;
}

bool code_makes_syscall(const char *code, size_t size, uint32_t number, bool through_libc)
{
    size_t count = size / INSTRUCTION_BYTES;
    for (size_t at = 0; at < count; at++) {
        uint32_t wide = instruction_at((const uint8_t *)code + at * INSTRUCTION_BYTES) | 1U << 31;
        if (through_libc && wide == MOVZ(0, number))
            return true;
        for (size_t next = at; wide == MOVZ(X_CALL_NUMBER, number) && next < MIN(count, at + CALL_REACH);
             next++)
            if (instruction_at((const uint8_t *)code + next * INSTRUCTION_BYTES) == SVC)
                return true;
    }
    return false;
}

// Compilers load the low half and then the high one, and may put other instructions in between.
bool code_loads_number(const char *code, size_t size, uint32_t value)
{
    size_t began[32] = {0}; // for each register: just after the last load of the low half
    for (size_t at = 0; at + INSTRUCTION_BYTES <= size; at += INSTRUCTION_BYTES) {
        uint32_t wide = instruction_at((const uint8_t *)code + at) | 1U << 31, reg = wide % COUNT_OF(began);
        if (wide == MOVZ(reg, value & 0xffff) || wide == MOVN(reg, ~value & 0xffff))
            began[reg] = at + INSTRUCTION_BYTES;
        else if (wide == MOVK(reg, value >> 16, 1) && began[reg] && at - began[reg] < NUMBER_LOAD_BYTES)
            return true;
    }
    return false;
}
