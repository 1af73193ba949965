#include "arch/signal_context.h"

#include "arch/x86_64/segments.h"

#include <sys/ucontext.h>

#define VECTOR_STATE_REACH 1024

const size_t signal_context_bytes = offsetof(ucontext_t, uc_sigmask);
const size_t signal_registers_offset = 0;

bool signal_context_read(const void *bytes, uint64_t address, uint64_t *pc, uint64_t *sp)
{
    const ucontext_t *context = bytes;
    uint64_t vector_state = (uint64_t)context->uc_mcontext.fpregs;
    *pc = (uint64_t)context->uc_mcontext.gregs[REG_RIP];
    *sp = (uint64_t)context->uc_mcontext.gregs[REG_RSP];
    return context->uc_flags < 8 && !context->uc_link &&
           (context->uc_mcontext.gregs[REG_CSGSFS] & 0xffff) == USER_CS_64 && vector_state % 64 == 0 &&
           vector_state - address < VECTOR_STATE_REACH;
}

bool signal_context_restores(const void *bytes, const struct registers *regs)
{
    const greg_t *saved = ((const ucontext_t *)bytes)->uc_mcontext.gregs;
    return (uint64_t)saved[REG_RIP] == regs->cpu.rip && (uint64_t)saved[REG_RSP] == regs->cpu.rsp &&
           (uint64_t)saved[REG_RAX] == regs->cpu.rax;
}
