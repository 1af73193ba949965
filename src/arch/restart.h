// What becomes of a system call that a stop interrupted.
#pragma once

#include "arch/registers.h"

// Has the kernel issue the call in `regs` when the thread goes on, or fail it with EINTR if a handler runs.
void restart_unless_handled(struct registers *regs);

// Some calls fail with EINTR at any stop. This has the kernel issue them again instead, unless a handler
// runs first, as for other calls. Their timeout starts over. True if it changed `regs`.
bool restart_instead_of_eintr(struct registers *regs);

// Whether the thread would go on by restart_syscall(), to wait for the rest of a timeout.
bool restart_keeps_timeout(const struct registers *regs);

// The registers that the kernel would send the thread on with if no handler ran: backed up to issue its
// call again, where that is due.
struct registers restart_applied(struct registers regs);

// The rest matters only with CPU_REWINDS_BEFORE_STOP; see inject/reentry.h.

// Whether the kernel has yet to show if it will go on with restart_syscall().
bool restart_is_undecided(const struct registers *regs);
// Notes that the thread is about to run other code, after which the kernel no longer knows of its call.
void restart_take_over(struct registers *regs);
// Whether the thread must be back in its call before it may have a signal.
bool restart_needs_entry(const struct registers *regs);
