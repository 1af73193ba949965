// What becomes of a system call that a stop interrupted.
#pragma once

#include "arch/registers.h"

// Has the kernel issue the call in `regs` when the thread goes on, or fail it with EINTR if a handler runs.
void restart_unless_handled(struct registers *regs);

// Some calls fail with EINTR at any stop. This has the kernel issue them again instead, unless a handler
// runs first, as for other calls. Their timeout starts over. True if it changed `regs`.
bool restart_instead_of_eintr(struct registers *regs);

// The registers that the kernel would send the thread on with if no handler ran: backed up to issue its
// call again, where that is due.
struct registers restart_applied(struct registers regs);
