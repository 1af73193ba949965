#include "arch/syscall_stub.h"

#include "arch/x86_64/emit.h"

#include <signal.h>

#define COPY_CALL 8
#define TO_HOME (STUB_HOME - STUB_SCRATCH - COPY_CALL)
#define CLOSE_CALL 9
#define CLOSE_TO_HOME (STUB_HOME - STUB_SCRATCH - CLOSE_CALL - 4)

static const uint8_t mark[STUB_SCRATCH] = {0xcc, 'm', 'i', 0xcc};

const size_t clone_code_copy_call = COPY_CALL;
const size_t open_code_close_call = CLOSE_CALL;

bool syscall_stub_is_in(const uint8_t bytes[STUB_BYTES])
{
    return memcmp(bytes, mark, sizeof mark) == 0;
}

bool syscall_stub_build(uint8_t bytes[STUB_BYTES], uint64_t address, const struct memory *memory,
                        const struct registers *home, uint64_t signal_mask)
{
    (void)memory;
    memcpy(memset(bytes, 0, STUB_BYTES), mark, sizeof mark);
    memcpy(bytes + STUB_MASK, &signal_mask, sizeof signal_mask);
    struct code code = {.bytes = bytes, .size = STUB_CODE, .capacity = STUB_BYTES, .address = address};
    EMIT(&code, 0x0f, 0x05); // the call that we ask for; a tracer takes the thread back after it
    EMIT(&code, 0xb8, SYS_rt_sigprocmask, 0, 0, 0, 0xbf, SIG_SETMASK, 0, 0, 0, 0xba, 0, 0, 0,
         0);                             // eax, edi, edx
    EMIT(&code, 0x41, 0xba, 8, 0, 0, 0); // r10d
    emit_load(&code, RSI, address + STUB_MASK);
    EMIT(&code, 0x0f, 0x05);
    const struct user_regs_struct *cpu = &home->cpu;
    const uint64_t values[] = {
        [RAX] = cpu->rax, [RCX] = cpu->rcx, [RDX] = cpu->rdx, [RSI] = cpu->rsi, [RDI] = cpu->rdi,
        [R8] = cpu->r8,   [R9] = cpu->r9,   [R10] = cpu->r10, [R11] = cpu->r11};
    for (enum reg reg = RAX; reg <= R11; reg++)
        if (reg != RBX && reg != RSP && reg != RBP)
            emit_load(&code, reg, values[reg]);
    emit_jump(&code, cpu->rip);
    return code.size <= code.capacity;
}

bool syscall_stub_may_destroy_state(const struct memory *memory, const struct registers *regs,
                                    struct range module)
{
    (void)memory, (void)regs, (void)module;
    return false;
}

void syscall_stub_build_clone(uint8_t scratch[STUB_SCRATCH_BYTES], uint8_t status)
{
    // clang-format off
    const uint8_t code[STUB_SCRATCH_BYTES] = {
        0x0f, 0x05,           // syscall
        0x48, 0x91,           // xchg %rax, %rcx: a test would change the flags
        0xe3, 0x04,           // jrcxz to the exit
        0xeb, TO_HOME,        // jmp to the way home
        0x0f, 0x05,           // syscall: COPY_CALL
        0x31, 0xc0,           // xor %eax, %eax
        0xb0, SYS_exit,       // mov to %al
        0x40, 0xb7, status,   // mov to %dil
        0x0f, 0x05,           // syscall
    };
    // clang-format on
    memcpy(scratch, code, sizeof code);
}

void syscall_stub_build_open(uint8_t scratch[STUB_SCRATCH_BYTES])
{
    // clang-format off
    const uint8_t code[STUB_SCRATCH_BYTES] = {
        0x0f, 0x05,               // syscall
        0x89, 0xc7,               // mov %eax, %edi: an error number is no descriptor
        0xb8, SYS_close, 0, 0, 0, // mov to %eax
        0x0f, 0x05,               // syscall: CLOSE_CALL
        0xeb, CLOSE_TO_HOME,      // jmp to the way home
    };
    // clang-format on
    memcpy(scratch, code, sizeof code);
}
