#include "arch/restart.h"

#include "arch/aarch64/instructions.h"

#include <linux/futex.h>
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

// So it does with a futex's deadline, though issuing that call again loses nothing.
bool restart_keeps_timeout(const struct registers *regs)
{
    struct syscall call = registers_syscall(regs);
    return restart_is_undecided(regs) ||
           (regs->call == CALL_REWOUND_BY_KERNEL && call.number == SYS_futex &&
            (call.args[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET && call.args[3]);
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
