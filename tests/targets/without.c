// Runs a command as if the kernel lacked something: `without perf|kcmp|openat2|scan COMMAND...`.
#include "target.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/syscall.h>

#define PAGEMAP_SCAN_REQUEST 0xc0606610

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    bool perf = is(argv[1], "perf"), scan = is(argv[1], "scan");
    unsigned call = perf                  ? SYS_perf_event_open
                    : scan                ? SYS_ioctl
                    : is(argv[1], "kcmp") ? SYS_kcmp
                                          : __NR_openat2;
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, scan ? 0 : 2, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PAGEMAP_SCAN_REQUEST, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (perf   ? EPERM
                                                       : scan ? ENOTTY
                                                              : ENOSYS)),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {.len = sizeof program / sizeof *program, .filter = program};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    execvp(argv[2], argv + 2);
    fail(__FILE__, __LINE__, argv[2]);
}
