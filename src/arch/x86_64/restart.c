#include "arch/restart.h"

#include <sys/syscall.h>

// The kernel's own codes, which a program never sees.
enum {
    ERESTARTSYS = 512,
    ERESTARTNOINTR = 513,
    ERESTARTNOHAND = 514,
    ERESTART_RESTARTBLOCK = 516
};

void restart_unless_handled(struct registers *regs)
{
    regs->cpu.rax = (unsigned long)-ERESTARTNOHAND;
}

bool restart_keeps_timeout(const struct registers *regs)
{
    long call = (long)regs->cpu.orig_rax;
    return call >= 0 && call != SYS_restart_syscall && (long)regs->cpu.rax == -ERESTART_RESTARTBLOCK;
}

struct registers restart_applied(struct registers regs)
{
    long code = (long)regs.cpu.orig_rax < 0 ? 0 : -(long)regs.cpu.rax;
    if (code == ERESTARTSYS || code == ERESTARTNOINTR || code == ERESTARTNOHAND ||
        code == ERESTART_RESTARTBLOCK) {
        regs.cpu.rax = code == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : regs.cpu.orig_rax;
        regs.cpu.rip -= SYSCALL_BYTES;
    }
    return regs;
}

bool restart_is_undecided(const struct registers *regs)
{
    (void)regs;
    return false;
}

void restart_take_over(struct registers *regs)
{
    (void)regs;
}

bool restart_needs_entry(const struct registers *regs)
{
    (void)regs;
    return false;
}
