// Spins inside a restartable sequence, and checks that whatever interrupts it there aborts it.
#include "target.h"

#include <pthread.h>
#include <sys/rseq.h>

// The kernel clears rseq_cs when it finds the thread outside the section. Still inside, that means harm.
static void *spin(void *unused)
{
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    for (;;) {
        __asm__ goto(".pushsection .data\n.balign 32\n"
                     "3:  .long 0, 0\n .quad 1f, 2f - 1f, 4f\n"
                     ".popsection\n"
                     "    lea 3b(%%rip), %%rax\n"
                     "    mov %%rax, (%0)\n"
                     "1:  cmpq $0, (%0)\n"
                     "    jne 1b\n"
                     "2:  jmp %l[harmed]\n"
                     "    .long %c1\n"
                     "4:\n"
                     :
                     : "r"(&area->rseq_cs), "i"(RSEQ_SIG)
                     : "rax", "cc", "memory"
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
