#include "inject/x86_64/restart.h"

#include "base/memory.h"

#include <errno.h>
#include <sys/syscall.h>

// The kernel's own codes, which a program never sees.
enum {
    ERESTARTSYS = 512,
    ERESTARTNOINTR = 513,
    ERESTARTNOHAND = 514,
    ERESTART_RESTARTBLOCK = 516
};

// signal(7) lists these; reads and writes behave so on a socket with a timeout. None has done anything
// when it fails, unlike close, which must not be repeated.
static const long repeatable[] = {
    SYS_epoll_wait,   SYS_epoll_pwait,    SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop,   SYS_semtimedop,
    SYS_io_getevents, SYS_io_uring_enter, SYS_read,         SYS_readv,           SYS_write,   SYS_writev,
    SYS_accept,       SYS_accept4,        SYS_connect,      SYS_recvfrom,        SYS_recvmsg, SYS_recvmmsg,
    SYS_sendto,       SYS_sendmsg,        SYS_sendmmsg,     SYS_sendfile,        SYS_splice,
};

bool restart_instead_of_eintr(struct user_regs_struct *regs)
{
    for (size_t i = 0; regs->cs == USER_CS_64 && (long)regs->rax == -EINTR && i < COUNT_OF(repeatable); i++) {
        if ((long)regs->orig_rax == repeatable[i]) {
            regs->rax = (unsigned long)-ERESTARTNOHAND;
            return true;
        }
    }
    return false;
}

struct user_regs_struct restart_applied(struct user_regs_struct regs)
{
    long code = (long)regs.orig_rax < 0 ? 0 : -(long)regs.rax;
    if (code == ERESTARTSYS || code == ERESTARTNOINTR || code == ERESTARTNOHAND ||
        code == ERESTART_RESTARTBLOCK) {
        regs.rax = code == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : regs.orig_rax;
        regs.rip -= SYSCALL_BYTES;
    }
    return regs;
}
