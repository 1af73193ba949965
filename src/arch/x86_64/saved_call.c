#include "arch/saved_call.h"

#include <stddef.h>

uint64_t saved_call_address(const struct registers *regs)
{
    return regs->cpu.rbp;
}

void saved_call_restart(struct registers *regs, const struct saved_call *call, uint64_t function)
{
    struct user_regs_struct *cpu = &regs->cpu;
    cpu->rsp = saved_call_address(regs) + offsetof(struct saved_call, return_address);
    cpu->rbp = call->frame_pointer;
    cpu->rdi = call->args[0];
    cpu->rsi = call->args[1];
    cpu->rdx = call->args[2];
    cpu->rcx = call->args[3];
    cpu->r8 = call->args[4];
    cpu->r9 = call->args[5];
    registers_set_pc(regs, function);
    registers_leave_syscall(regs);
}
