// Allocates on a stack whose outermost frame leads into another stack, before and after that one is taken
// away as the command says. `raw` allocates on a stack that libc never saw being mapped. `race` has
// another thread take it away in the middle of a malloc, at one instruction after another.
#include "target.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <x86intrin.h>

#define STACK_BYTES 65536
#define TRAP_FLAG 0x100ULL
#define RW (PROT_READ | PROT_WRITE)

static ucontext_t scheduler, first, second;
static char *inner, *outer;
static volatile long steps_left; // while it is above 0, malloc runs one instruction at a time
static sem_t asked, taken;

NOINLINE static void work(void)
{
    for (;; swapcontext(&second, &scheduler)) {
        char page[4096];
        keep(page);
        if (steps_left)
            __writeeflags(__readeflags() | TRAP_FLAG);
        keep(malloc(1000)); // @work
        __writeeflags(__readeflags() & ~TRAP_FLAG);
    }
}

// Its unwind data says to follow rbp, which still points into the old stack.
__asm__(".text\nswitch_stack:\n.cfi_startproc\npush %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset rbp, -16\n"
        "mov %rsp, %rbp\n.cfi_def_cfa_register rbp\nmov %rdi, %rsp\ncall *%rsi\nud2\n.cfi_endproc");
void switch_stack(char *top, void (*function)(void));

static void start(void)
{
    switch_stack(inner + STACK_BYTES, work);
}

static char *map_by_instruction(void)
{
    long result = SYS_mmap;
    register long flags __asm__("r10") = MAP_PRIVATE | MAP_ANONYMOUS, offset __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(0), "S"(2 * STACK_BYTES), "d"(RW), "r"(flags), "r"(offset)
                     : "rcx", "r11", "memory");
    return (char *)result;
}

static void take_away(const char *how)
{
    if (is(how, "mprotect"))
        CHECK(mprotect(outer, STACK_BYTES, PROT_NONE) == 0);
    else if (is(how, "munmap"))
        CHECK(munmap(outer, STACK_BYTES) == 0);
    else if (is(how, "mmap"))
        CHECK(mmap(outer, STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == outer);
    else if (is(how, "mremap"))
        CHECK(mremap(outer, STACK_BYTES, 4096, 0) == outer);
    else if (is(how, "syscall"))
        CHECK(syscall(SYS_mprotect, outer, STACK_BYTES, PROT_NONE) == 0);
    else if (is(how, "guard") && madvise(outer, STACK_BYTES, 102) != 0) // MADV_GUARD_INSTALL, from Linux 6.13
        take_away("mprotect");
}

static void enter_stacks(char *memory)
{
    inner = memory;
    outer = inner + STACK_BYTES;
    getcontext(&first);
    first.uc_stack = (stack_t){.ss_sp = outer, .ss_size = STACK_BYTES};
    makecontext(&first, start, 0);
    swapcontext(&scheduler, &first);
}

static char *map_stacks(void)
{
    return mmap(NULL, 2 * STACK_BYTES, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void *take_when_asked(void *unused)
{
    for (; sem_wait(&asked) == 0; sem_post(&taken))
        take_away("munmap");
    return unused;
}

static void on_step(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    if (--steps_left > 0)
        return;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    sem_post(&asked);
    usleep(1000);
}

static void race(void)
{
    pthread_t thread;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    CHECK(sem_init(&asked, 0, 0) == 0 && sem_init(&taken, 0, 0) == 0);
    CHECK(pthread_create(&thread, NULL, take_when_asked, NULL) == 0);
    for (long step = 1;; step++) {
        enter_stacks(map_stacks());
        steps_left = step;
        swapcontext(&scheduler, &second);
        if (steps_left) // malloc has fewer instructions
            return;
        CHECK(sem_wait(&taken) == 0 && munmap(inner, STACK_BYTES) == 0);
    }
}

int main(void)
{
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        if (is(command, "race")) {
            race();
            continue;
        }
        enter_stacks(is(command, "raw") ? map_by_instruction() : map_stacks());
        take_away(command);
        swapcontext(&scheduler, &second);
    }
}
