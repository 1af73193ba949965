#include "arch/signal_context.h"

#include <signal.h>
#include <string.h>
#include <sys/ucontext.h>

#define VECTORS_MAGIC 0x46508001U // of the first record behind the registers
#define VECTORS_BYTES 528U

const size_t signal_context_bytes = offsetof(ucontext_t, uc_mcontext.__reserved) + 2 * sizeof(uint32_t);
const size_t signal_registers_offset = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs);

bool signal_context_read(const void *bytes, uint64_t address, uint64_t *pc, uint64_t *sp)
{
    (void)address;
    const ucontext_t *context = bytes;
    *pc = context->uc_mcontext.pc;
    *sp = context->uc_mcontext.sp;
    return !context->uc_flags && !context->uc_link &&
           memcmp(context->uc_mcontext.__reserved, (uint32_t[]){VECTORS_MAGIC, VECTORS_BYTES}, 8) == 0;
}

bool signal_context_restores(const void *bytes, const struct registers *regs)
{
    const mcontext_t *saved = &((const ucontext_t *)bytes)->uc_mcontext;
    return saved->pc == regs->cpu.pc && saved->sp == regs->cpu.sp && saved->regs[0] == regs->cpu.regs[0];
}
