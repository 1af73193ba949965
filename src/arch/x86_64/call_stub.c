#include "arch/call_stub.h"

#include <stddef.h>
#include <string.h>

_Static_assert(offsetof(struct call_frame, errno_location) == 56 && offsetof(struct call_frame, home) == 88,
               "change the offsets in call_stub");

// The mask for xsave asks for x87, SSE, AVX and AVX-512: all that library code may change.
__asm__(".pushsection .rodata\n"
        ".globl call_stub, call_stub_done, call_stub_end\n"
        "call_stub:\n"
        "    cld\n"
        "    mov 80(%rbx), %rbp\n"
        "    mov $0xe7, %eax\n"
        "    xor %edx, %edx\n"
        "    xsave64 (%rbp)\n"
        "    fninit\n"
        "    push $0x1f80\n" // the default rounding, and no traps
        "    ldmxcsr (%rsp)\n"
        "    pop %r12\n"
        "    mov %rsp, %r12\n" // where errno is: for now, nowhere that matters
        "    sub $16, %rsp\n"
        "    sub $8, %r12\n"
        "    mov 56(%rbx), %rax\n"
        "    test %rax, %rax\n"
        "    jz 1f\n"
        "    call *%rax\n"
        "    mov %rax, %r12\n"
        "1:  mov (%r12), %r13d\n"
        "    mov 8(%rbx), %rdi\n"
        "    mov 16(%rbx), %rsi\n"
        "    mov 24(%rbx), %rdx\n"
        "    mov 32(%rbx), %rcx\n"
        "    mov 40(%rbx), %r8\n"
        "    mov 48(%rbx), %r9\n"
        "    xor %eax, %eax\n"
        "    push $0\n" // a seventh and an eighth argument
        "    push $0\n"
        "    call *(%rbx)\n"
        "    add $16, %rsp\n"
        "    mov %rax, 72(%rbx)\n"
        "    mov %r13d, (%r12)\n"
        "    mov $0xe7, %eax\n"
        "    xor %edx, %edx\n"
        "    xrstor64 (%rbp)\n"
        "    mov $14, %eax\n" // rt_sigprocmask(SIG_SETMASK, &frame->signal_mask, NULL, 8)
        "    mov $2, %edi\n"
        "    lea 64(%rbx), %rsi\n"
        "    mov $8, %r10d\n"
        "    syscall\n"
        "call_stub_done:\n"
        "    lea 88(%rbx), %rsp\n"
        "    .irp reg, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
        "    pop %\\reg\n"
        "    .endr\n"
        "    iretq\n" // sets rip, the flags and rsp at once, and touches nothing on the thread's own stack
        "call_stub_end:\n"
        ".popsection");

struct registers call_stub_enter(struct call_frame *frame, const struct registers *regs, uint64_t code,
                                 uint64_t address, uint64_t way_home)
{
    (void)way_home;
    const struct user_regs_struct *cpu = &regs->cpu;
    const uint64_t home[] = {cpu->rax, cpu->rbx, cpu->rcx, cpu->rdx,    cpu->rsi, cpu->rdi, cpu->rbp,
                             cpu->r8,  cpu->r9,  cpu->r10, cpu->r11,    cpu->r12, cpu->r13, cpu->r14,
                             cpu->r15, cpu->rip, cpu->cs,  cpu->eflags, cpu->rsp, cpu->ss};
    memcpy(frame->home, home, sizeof home);
    struct registers entered = *regs;
    entered.cpu.rip = code;
    entered.cpu.rsp = entered.cpu.rbx = address;
    return entered;
}
