// Allocates on new stack pages, in new threads and in a child, under a seccomp filter that allows little.
// `confined WHEN HOW ACTION`: the filter comes on one thread `before` the attach, or `later` on a command; by
// `prctl`, `syscall` or an `instruction`; and it does `kill` or `errno`.
#include "target.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define ALLOW(call) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static const char *when, *how, *action;

static void confine(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(read),
        ALLOW(write),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(munmap),
        ALLOW(mprotect),
        ALLOW(clone),
        ALLOW(set_robust_list),
        ALLOW(wait4),
        ALLOW(exit_group),
        ALLOW(rt_sigprocmask),
        BPF_STMT(BPF_RET | BPF_K, is(action, "kill") ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    long result = SYS_seccomp;
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (is(how, "prctl"))
        result = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
    else if (is(how, "syscall"))
        result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter);
    else
        result = bare_syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&filter, 0, 0, 0);
    CHECK(result == 0);
}

NOINLINE static void descend(int levels)
{
    char pages[60000];
    keep(pages);
    if (levels)
        descend(levels - 1);
    else
        keep(malloc(1000)); // @deep
    keep(pages);
}

NOINLINE static void *serve(void *unused)
{
    free(keep(malloc(1)));
    allow_tracing();
    if (is(when, "before"))
        confine();
    int status = 0;
    say("ready");
    for (const char *command; (command = next_command()); say("done")) {
        if (is(command, "confine"))
            confine();
        else if (is(command, "allocate"))
            descend(4);
        else if (fork() == 0)
            descend(0), _exit(0);
        else
            CHECK(wait(&status) > 0 && status == 0);
    }
    _exit(0);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    when = argv[1], how = argv[2], action = argv[3];
    if (!is(when, "before"))
        serve(NULL);
    pthread_create(&(pthread_t){0}, NULL, serve, NULL);
    for (;;)
        pause();
}
