// Spins inside a restartable sequence, and checks that whatever interrupts it there aborts it.
#include "target.h"

#include <pthread.h>
#include <sys/rseq.h>

#ifdef __aarch64__
#define SCRATCH "x9"
#define SEQUENCE \
    "adrp x9, 3b; add x9, x9, :lo12:3b; str x9, [%0]\n1: ldr x9, [%0]; cbnz x9, 1b\n2: b %l[harmed]\n"
#else
#define SCRATCH "rax"
#define SEQUENCE "lea 3b(%%rip), %%rax; mov %%rax, (%0)\n1: cmpq $0, (%0); jne 1b\n2: jmp %l[harmed]\n"
#endif

// The kernel clears rseq_cs when it finds the thread outside the section. Still inside, that means harm.
static void *spin(void *unused)
{
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    for (;;) {
        __asm__ goto(".pushsection .data\n.balign 32\n"
                     "3:  .long 0, 0\n .quad 1f, 2f - 1f, 4f\n"
                     ".popsection\n" SEQUENCE "    .long %c1\n"
                     "4:\n"
                     :
                     : "r"(&area->rseq_cs), "i"(RSEQ_SIG)
                     : SCRATCH, "cc", "memory"
                     : harmed);
    }
harmed:
    fail(__FILE__, __LINE__, unused ? "" : "the sequence was aborted");
}

int main(void)
{
    CHECK(__rseq_size > 0 && pthread_create(&(pthread_t){0}, NULL, spin, NULL) == 0);
    for (ready(); next_command();)
        say("done");
}
