// Parks a thread at an exact instruction of an allocator of its own, by single-stepping itself.
//   "handler N"  in a signal handler that will return N instructions into the next call of malloc
//   "stop"       then: returns there, and stops the whole process before it runs that instruction
//   "inside"     blocked inside the allocator
//   "go"         lets it go on, and waits for its block
#include "target.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <ucontext.h>

#define TRAP_FLAG 0x100

void *__libc_malloc(size_t size);
void *real_malloc(size_t size);

// Five instructions of one byte, so that a thread can stand on each that a patch displaces.
__asm__(".globl malloc\n.type malloc, @function\n.balign 16\nmalloc:\n"
        ".cfi_startproc\n"
        "    push %rdi\n.cfi_adjust_cfa_offset 8\n"
        "    push %rsi\n.cfi_adjust_cfa_offset 8\n"
        "    pop %rdi\n.cfi_adjust_cfa_offset -8\n"
        "    nop\n"
        "    pop %rdi\n.cfi_adjust_cfa_offset -8\n"
        "    jmp real_malloc\n"
        ".cfi_endproc\n.size malloc, . - malloc\n");

static sem_t parked, released, finished, begun;
static volatile long steps_left;
static volatile bool block_inside, stop_there;

void *real_malloc(size_t size)
{
    if (block_inside) {
        sem_post(&parked);
        sem_wait(&released);
    }
    return __libc_malloc(size);
}

static void on_trap(int signal, siginfo_t *info, void *context)
{
    greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
    static bool counting;
    counting |= signal && info && regs[REG_RIP] == (greg_t)malloc;
    if (counting && steps_left-- == 0) {
        counting = false;
        regs[REG_EFL] &= ~TRAP_FLAG;
        sem_post(&parked);
        sem_wait(&released);
        if (stop_there) // blocked until this handler has returned
            raise(SIGTSTP);
    }
}

static void *work(void *unused)
{
    for (; sem_wait(&begun) == 0; sem_post(&finished)) {
        if (!block_inside)
            __asm__ volatile("add $-128, %%rsp; pushf; orl %0, (%%rsp); popf; sub $-128, %%rsp"
                             :
                             : "i"(TRAP_FLAG)
                             : "cc");
        CHECK(memset(malloc(5000), 1, 5000));
    }
    return unused;
}

int main(void)
{
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGTSTP);
    sigaction(SIGTRAP, &action, NULL);
    setpgid(0, 0); // in an orphaned group, SIGTSTP does nothing
    CHECK(pthread_create(&(pthread_t){0}, NULL, work, NULL) == 0);
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        bool going = is(command, "go") || is(command, "stop");
        block_inside = is(command, "inside");
        stop_there = is(command, "stop");
        steps_left = strncmp(command, "handler ", 8) == 0 ? strtol(command + 8, NULL, 10) : 0;
        sem_post(going ? &released : &begun);
        sem_wait(going ? &finished : &parked);
    }
}
