// What becomes of a system call that a stop interrupted.
#pragma once

#include <stdbool.h>
#include <sys/user.h>

#define SYSCALL_BYTES 2
#define USER_CS_64 0x33 // the code segment of a thread that runs 64-bit code

// Has the kernel issue the call in `regs` when the thread goes on, or fail it with EINTR if a handler runs.
void restart_unless_handled(struct user_regs_struct *regs);

// Some calls fail with EINTR at any stop. This has the kernel issue them again instead, unless a handler
// runs first, as for other calls. Their timeout starts over. True if it changed `regs`.
bool restart_instead_of_eintr(struct user_regs_struct *regs);

// The registers that the kernel would send the thread on with if no handler ran: backed up to issue its
// call again, where that is due.
struct user_regs_struct restart_applied(struct user_regs_struct regs);
