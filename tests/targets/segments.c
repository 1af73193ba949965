// Has a System V segment of 16 pages from before it is ready. "attach" maps it, "find" looks it up by its key
// and a smaller size first, and "detach" unmaps it. "confine" makes shmctl() fatal. Run it in an IPC
// namespace of its own.
#include "target.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#define KEY 1

static void confine(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_shmctl, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                &(struct sock_fprog){sizeof code / sizeof *code, code}) == 0);
}

int main(void)
{
    int id = shmget(KEY, 64 * (size_t)getpagesize() - 1, IPC_CREAT | IPC_EXCL | 0600);
    void *segment = NULL;
    CHECK(id >= 0);
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        if (is(command, "confine"))
            confine();
        else if (is(command, "detach"))
            CHECK(shmdt(segment) == 0);
        else
            segment = shmat(is(command, "find") ? shmget(KEY, 1, 0) : id, NULL, 0); // @attach
    }
}
