#include "arch/restart.h"

#include "arch/aarch64/instructions.h"

#include <linux/futex.h>
#include <sys/ptrace.h>
#include <time.h>

void restart_unless_handled(struct registers *regs)
{
    regs->call = CALL_REWOUND_BY_US;
}

struct registers restart_applied(struct registers regs)
{
    if (regs.call >= CALL_REWOUND_BY_KERNEL) {
        regs.cpu.pc -= SYSCALL_BYTES;
        regs.cpu.regs[0] = regs.first_argument;
    }
    regs.call = IN_NO_CALL;
    return regs;
}

// These have a relative timeout that the kernel keeps for restart_syscall().
bool restart_is_undecided(const struct registers *regs)
{
    struct syscall call = registers_syscall(regs);
    return regs->call == CALL_REWOUND_BY_KERNEL &&
           (call.number == SYS_nanosleep ||
            (call.number == SYS_clock_nanosleep && !(call.args[1] & TIMER_ABSTIME)) ||
            (call.number == SYS_futex && (call.args[1] & FUTEX_CMD_MASK) == FUTEX_WAIT && call.args[3]));
}

bool restart_keeps_timeout(const struct registers *regs)
{
    return restart_is_undecided(regs);
}

// The kernel puts in restart_syscall() only if it finds the thread at the call. So this goes back one
// instruction further, if that only moves a constant or a register and so can be repeated.
bool restart_from_the_start(struct registers *regs, pid_t tid)
{
    struct registers again = restart_applied(*regs);
    uint32_t before = (uint32_t)ptrace(PTRACE_PEEKTEXT, tid, again.cpu.pc - SYSCALL_BYTES, NULL);
    unsigned to = before & 31, from = before >> 16 & 31;
    bool moves_constant = (before & 0x7fe00000) == 0x52800000,
         moves_register = (before & 0x7fe0ffe0) == 0x2a0003e0;
    uint64_t value = moves_constant ? before >> 5 & 0xffff : from < 31 ? again.cpu.regs[from] : 0;
    // The call may have been reached by a branch, so the move must also change nothing.
    if (!(moves_constant || moves_register) || to == 31 ||
        again.cpu.regs[to] != (before >> 31 ? value : (uint32_t)value))
        return false;
    registers_set_pc(&again, again.cpu.pc - SYSCALL_BYTES);
    *regs = again;
    return true;
}

void restart_take_over(struct registers *regs)
{
    if (regs->call == CALL_REWOUND_BY_KERNEL)
        regs->call = CALL_REWOUND_BY_US;
}

bool restart_needs_entry(const struct registers *regs)
{
    return regs->call == CALL_REWOUND_BY_US;
}
