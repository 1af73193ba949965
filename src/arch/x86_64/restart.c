#include "arch/restart.h"

#include <errno.h>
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

// Any driver or file system may return a bare EINTR, so no list of calls could be complete. In the kernel's
// source only one call does so after it has taken effect: close, whose descriptor is gone by then. Everywhere
// else EINTR asks the caller to try again; a connect that is under way goes on waiting.
bool restart_instead_of_eintr(struct registers *regs)
{
    long call = (long)regs->cpu.orig_rax;
    if (!registers_are_native(regs) || (long)regs->cpu.rax != -EINTR || call < 0 || call == SYS_close)
        return false;
    restart_unless_handled(regs);
    return true;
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
