// Runs a command under a seccomp filter: `sandbox RULE COMMAND...`.
#include "target.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

// The loader has done its executable mappings before this is applied.
static void confine(const char *rule)
{
    unsigned call = is(rule, "memfd")       ? SYS_memfd_create
                    : is(rule, "exec-mmap") ? SYS_mmap
                    : is(rule, "userfault") ? SYS_userfaultfd
                    : is(rule, "restart")   ? SYS_restart_syscall
                    : is(rule, "socket")    ? SYS_socket
                                            : SYS_reboot;
    struct sock_filter code[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
        LOAD(args[2]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, call == SYS_mmap),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                &(struct sock_fprog){sizeof code / sizeof *code, code}) == 0);
}

// With no command it serves as a target itself.
int main(int argc, char **argv)
{
    confine(argv[1]);
    if (argc > 2)
        execv(argv[2], argv + 2);
    for (ready(); next_command(); say("done"))
        keep(malloc(1000));
}
