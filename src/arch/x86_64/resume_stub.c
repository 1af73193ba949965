#include "arch/resume_stub.h"

#include "arch/restart.h"

#include <stddef.h>
#include <string.h>

_Static_assert(sizeof(struct transfer_step) == 64 &&
                   offsetof(struct resume_frame, rest.highest_error) == 112 &&
                   offsetof(struct resume_frame, rest.steps) == 128 && SYS_ppoll == 271,
               "change the offsets in resume_stub");

#define OVERFLOW_BIT 11 // of the flags; the only one that the stub changes and sahf does not restore

// In the stub, r12 is the count so far, rbx the step and r13 the frame. A system call destroys rcx and r11.
__asm__(".pushsection .rodata\n"
        ".globl resume_stub, resume_stub_returned, resume_stub_end\n"
        "resume_stub:\n"
        "    syscall\n"
        "resume_stub_returned:\n"
        "    cmp $-512, %rax\n" // a recvmmsg that was cut leaves ERESTARTSYS as the socket's next error
        "    jne 0f\n"
        "    lea 128(%r13), %rbx\n"
        "    jmp 1f\n"
        "0:  cmpl $271, (%rbx)\n" // of ppoll's results, only EINTR ends the transfer
        "    jne 5f\n"
        "    cmp $-4, %rax\n"
        "    jne 4f\n"
        "5:  cmp 112(%r13), %rax\n"
        "    jle 3f\n"
        "    test %rax, %rax\n"
        "    jle 2f\n"
        "    add %rax, %r12\n"
        "    cmp 56(%rbx), %rax\n"
        "    jne 2f\n"
        "4:  add $64, %rbx\n"
        "1:  mov (%rbx), %rax\n"
        "    mov 8(%rbx), %rdi\n"
        "    mov 16(%rbx), %rsi\n"
        "    mov 24(%rbx), %rdx\n"
        "    mov 32(%rbx), %r10\n"
        "    mov 40(%rbx), %r8\n"
        "    mov 48(%rbx), %r9\n"
        "    jmp resume_stub\n"
        "2:  mov %r12, %rax\n"
        "3:  mov %r13, %r11\n"
        "    xchg %rax, %rcx\n" // popf would need a stack
        "    mov 80(%r11), %eax\n"
        "    add $0x7f, %al\n"
        "    sahf\n"
        "    xchg %rax, %rcx\n"
        "    .set .Lsaved, 8\n"
        "    .irp reg, rdi, rsi, rdx, r10, r8, r9, rbx, r12, r13\n"
        "    mov .Lsaved(%r11), %\\reg\n"
        "    .set .Lsaved, .Lsaved + 8\n"
        "    .endr\n"
        "    mov 88(%r11), %rcx\n"
        "    mov 96(%r11), %rsp\n"
        "    movb $0, (%r11)\n" // RESUME_FINISHED
        "    jmp *%rcx\n"
        "resume_stub_end:\n" RESUME_STUB_MUST_FIT ".popsection");

bool resume_stub_can_return(const struct memory *memory, uint64_t pc)
{
    (void)memory, (void)pc;
    return true;
}

uint64_t resume_stub_count(const struct registers *regs)
{
    return regs->cpu.r12;
}

uint64_t resume_stub_frame(const struct registers *regs)
{
    return regs->cpu.r13;
}

// As if that call had just returned to `pc`, with the result that is there.
static void load_call(struct registers *regs, uint64_t pc, uint64_t number, const uint64_t *args)
{
    struct syscall call = {.number = (long)number};
    uint64_t result = regs->cpu.rax;
    memcpy(call.args, args, sizeof call.args);
    registers_load_syscall(regs, pc, &call);
    regs->cpu.rax = result;
}

void resume_frame_save(struct resume_frame *frame, const struct registers *regs)
{
    *frame = (struct resume_frame){.borrowed = {regs->cpu.rbx, regs->cpu.r12, regs->cpu.r13},
                                   .flags = regs->cpu.eflags << 8 | (regs->cpu.eflags >> OVERFLOW_BIT & 1),
                                   .pc = regs->cpu.rip,
                                   .sp = regs->cpu.rsp,
                                   .state = RESUME_PENDING,
                                   .number = regs->cpu.orig_rax};
    memcpy(frame->args, registers_syscall(regs).args, sizeof frame->args);
}

void resume_frame_restore(const struct resume_frame *frame, struct registers *regs)
{
    load_call(regs, frame->pc, frame->number, frame->args);
    regs->cpu.rbx = frame->borrowed[0];
    regs->cpu.r12 = frame->borrowed[1];
    regs->cpu.r13 = frame->borrowed[2];
    regs->cpu.eflags = frame->flags >> 8;
    regs->cpu.rsp = frame->sp;
}

void resume_stub_enter(struct registers *regs, uint64_t stub, const struct resume_frame *frame,
                       uint64_t address, bool on_stack, uint64_t done)
{
    const struct transfer_step *first = frame->rest.steps;
    load_call(regs, stub + (uint64_t)(resume_stub_returned - resume_stub), first->number, first->args);
    regs->cpu.rsp = on_stack ? address : frame->sp;
    regs->cpu.r13 = address;
    regs->cpu.rbx = address + offsetof(struct resume_frame, rest.steps);
    regs->cpu.r12 = done;
    restart_unless_handled(regs);
}
