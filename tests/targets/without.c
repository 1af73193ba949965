// Runs a command as if the kernel lacked something: `without perf|kcmp|openat2|scan|recent COMMAND...`.
// `recent` is the system calls and requests that came after Linux 4.18.
#include "target.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/syscall.h>

#define PAGEMAP_SCAN_REQUEST 0xc0606610
#define FIRST_RECENT_CALL 424
#define FIRST_RECENT_PTRACE_REQUEST 0x420e
#define FIRST_RECENT_ADVICE 20

static struct sock_filter program[32];
static unsigned short length;

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ADD(instruction) program[length++] = (struct sock_filter)instruction

// `test` is BPF_JEQ or BPF_JGE.
static void deny_call(unsigned short test, unsigned call, unsigned error)
{
    ADD(LOAD(nr));
    ADD(BPF_JUMP(BPF_JMP | test | BPF_K, call, 0, 1));
    ADD(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error));
}

static void deny_argument(unsigned call, int index, unsigned short test, unsigned value, unsigned error)
{
    ADD(LOAD(nr));
    ADD(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3));
    ADD(LOAD(args[index]));
    ADD(BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, 1));
    ADD(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error));
}

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    if (is(argv[1], "perf"))
        deny_call(BPF_JEQ, SYS_perf_event_open, EPERM);
    if (is(argv[1], "kcmp"))
        deny_call(BPF_JEQ, SYS_kcmp, ENOSYS);
    if (is(argv[1], "openat2"))
        deny_call(BPF_JEQ, __NR_openat2, ENOSYS);
    if (is(argv[1], "scan") || is(argv[1], "recent"))
        deny_argument(SYS_ioctl, 1, BPF_JEQ, PAGEMAP_SCAN_REQUEST, ENOTTY);
    if (is(argv[1], "recent")) {
        deny_call(BPF_JGE, FIRST_RECENT_CALL, ENOSYS);
        deny_argument(SYS_ptrace, 0, BPF_JGE, FIRST_RECENT_PTRACE_REQUEST, EIO);
        deny_argument(SYS_madvise, 2, BPF_JGE, FIRST_RECENT_ADVICE, EINVAL);
    }
    CHECK(length);
    ADD(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    struct sock_fprog filter = {.len = length, .filter = program};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    execvp(argv[2], argv + 2);
    fail(__FILE__, __LINE__, argv[2]);
}
