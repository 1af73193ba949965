// A signal cuts a write short, and the return from its handler hangs in the kernel until a tracer comes. The
// handler leaves another pipe's descriptor where the first argument goes. Says how much that pipe then holds.
// With `alternate` the handler has a stack of its own.
#include "target.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#define STACK_BYTES (256 << 10)

static char data[4 << 20], *stack, *saved;
static int cut[2], other[2];

static void return_slowly(int signal, siginfo_t *frame, void *context)
{
    (void)signal, (void)frame, (void)context;
    memcpy(saved, stack, STACK_BYTES);
#ifdef __aarch64__
    __asm__ volatile("mov sp, %0; mov x0, %1; mov x1, %2; mov x2, %3; mov x8, %4; svc #0\n"
                     "mov x0, %5; mov x8, %6; svc #0"
                     :
                     : "r"(frame), "r"(stack), "i"(STACK_BYTES), "i"(MADV_DONTNEED), "i"(SYS_madvise),
                       "r"((long)other[1]), "i"(SYS_rt_sigreturn)
                     : "x0", "x1", "x2", "x8", "memory");
#endif
}

static bool is_traced(pid_t pid)
{
    char path[64], status[4096] = {0};
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    int file = open(path, O_RDONLY);
    CHECK(read(file, status, sizeof status - 1) > 0 && close(file) == 0);
    return !strstr(status, "TracerPid:\t0");
}

static void act_as_peer(int faults)
{
    struct uffd_msg fault;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    CHECK(read(cut[0], data, 1) == 1 && kill(getppid(), SIGUSR1) == 0 &&
          read(faults, &fault, sizeof fault) > 0);
    ready();
    while (!is_traced(getppid()))
        usleep(1000);
    usleep(50000);
    CHECK(ioctl(faults, UFFDIO_COPY,
                &(struct uffdio_copy){(uintptr_t)stack, (uintptr_t)saved, STACK_BYTES, 0, 0}) == 0);
    _exit(0);
}

static void write_data(void)
{
    CHECK(write(cut[1], data, sizeof data) > 0);
}

int main(int argc, char **argv)
{
    bool alternate = is(argv[argc - 1], "alternate");
    int faults = (int)syscall(SYS_userfaultfd, 0), held = 0;
    stack =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    saved = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(pipe(cut) == 0 && pipe(other) == 0 &&
          ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
    CHECK(ioctl(faults, UFFDIO_REGISTER,
                &(struct uffdio_register){
                    {(uintptr_t)stack, STACK_BYTES}, UFFDIO_REGISTER_MODE_MISSING, 0}) == 0);
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_sigaction = return_slowly, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
    if (!fork())
        act_as_peer(faults);
    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, write_data, 0);
    if (alternate && sigaltstack(&coroutine.uc_stack, NULL) == 0)
        write_data();
    else
        swapcontext(&caller, &coroutine);
    ioctl(other[0], FIONREAD, &held);
    say("%d", held);
    next_command();
}
