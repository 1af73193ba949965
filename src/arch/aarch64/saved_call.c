#include "arch/saved_call.h"

#include "arch/aarch64/instructions.h"

#include <string.h>

#define CALL_OFFSET 88 // as in agent_entry.S

uint64_t saved_call_address(const struct registers *regs)
{
    return regs->cpu.sp + CALL_OFFSET;
}

void saved_call_restart(struct registers *regs, const struct saved_call *call, uint64_t function)
{
    regs->cpu.sp = saved_call_address(regs) + sizeof *call;
    regs->cpu.regs[X_LINK] = call->return_address;
    memcpy(regs->cpu.regs, call->args, sizeof call->args);
    registers_set_pc(regs, function);
    registers_leave_syscall(regs);
}
