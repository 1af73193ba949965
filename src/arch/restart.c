#include "arch/restart.h"

#include <errno.h>

// Any driver or file system may return a bare EINTR, so no list of calls could be complete. In the kernel's
// source only one call does so after it has taken effect: close, whose descriptor is gone by then. Everywhere
// else EINTR asks the caller to try again; a connect that is under way goes on waiting.
bool restart_instead_of_eintr(struct registers *regs)
{
    long call = registers_syscall(regs).number;
    if (!registers_are_native(regs) || registers_result(regs) != -EINTR || call < 0 || call == SYS_close)
        return false;
    restart_unless_handled(regs);
    return true;
}
