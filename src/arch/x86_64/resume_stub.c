#include "arch/x86_64/resume_stub.h"

#include "arch/x86_64/restart.h"

#include <stddef.h>
#include <string.h>

_Static_assert(sizeof(struct transfer_step) == 64 && offsetof(struct resume_frame, rest.highest_error) == 104,
               "change the offsets in resume_stub");

__asm__(".pushsection .rodata\n"
        ".globl resume_stub, resume_stub_returned, resume_stub_end\n"
        "resume_stub:\n"
        "    syscall\n"
        "resume_stub_returned:\n"
        "    cmp $-512, %rax\n" // a recvmmsg that was cut leaves ERESTARTSYS as the socket's next error
        "    je 1f\n"
        "    cmp 104(%rsp), %rax\n"
        "    jle 3f\n"
        "    test %rax, %rax\n"
        "    jle 2f\n"
        "    add %rax, %r12\n"
        "    cmp 56(%rbx), %rax\n"
        "    jne 2f\n"
        "    add $64, %rbx\n"
        "1:  mov (%rbx), %rax\n"
        "    mov 8(%rbx), %rdi\n"
        "    mov 16(%rbx), %rsi\n"
        "    mov 24(%rbx), %rdx\n"
        "    mov 32(%rbx), %r10\n"
        "    mov 40(%rbx), %r8\n"
        "    mov 48(%rbx), %r9\n"
        "    jmp resume_stub\n"
        "2:  mov %r12, %rax\n"
        "3:  .irp reg, rdi, rsi, rdx, r10, r8, r9, rbx, r12\n"
        "    pop %\\reg\n"
        "    .endr\n"
        "    mov (%rsp), %r11\n" // a system call leaves the flags in r11 and its return address in rcx
        "    popfq\n"
        "    pop %rcx\n"
        "    mov %rcx, 8(%rsp)\n" // `finished`
        "    pop %rsp\n"
        "    jmp *%rcx\n"
        "resume_stub_end:\n"
        ".popsection");

struct syscall syscall_in_registers(const struct user_regs_struct *regs)
{
    return (struct syscall){.number = (long)regs->orig_rax,
                            .args = {regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9}};
}

static void load_call(struct user_regs_struct *regs, uint64_t number, const uint64_t *args)
{
    regs->orig_rax = number;
    regs->rdi = args[0];
    regs->rsi = args[1];
    regs->rdx = args[2];
    regs->r10 = args[3];
    regs->r8 = args[4];
    regs->r9 = args[5];
}

void resume_frame_save(struct resume_frame *frame, const struct user_regs_struct *regs)
{
    *frame = (struct resume_frame){.rbx = regs->rbx,
                                   .r12 = regs->r12,
                                   .flags = regs->eflags,
                                   .rip = regs->rip,
                                   .rsp = regs->rsp,
                                   .finished = RESUME_PENDING,
                                   .number = regs->orig_rax};
    memcpy(frame->args, syscall_in_registers(regs).args, sizeof frame->args);
}

void resume_frame_restore(const struct resume_frame *frame, struct user_regs_struct *regs)
{
    load_call(regs, frame->number, frame->args);
    regs->rbx = frame->rbx;
    regs->r12 = frame->r12;
    regs->eflags = frame->flags;
    regs->rip = frame->rip;
    regs->rsp = frame->rsp;
}

void resume_stub_enter(struct user_regs_struct *regs, uint64_t stub, const struct resume_frame *frame,
                       uint64_t address, uint64_t done)
{
    load_call(regs, frame->rest.steps[0].number, frame->rest.steps[0].args);
    regs->rip = stub + (uint64_t)(resume_stub_returned - resume_stub);
    regs->rsp = address;
    regs->rbx = address + offsetof(struct resume_frame, rest.steps);
    regs->r12 = done;
    restart_unless_handled(regs);
}
