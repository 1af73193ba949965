#include "arch/call_stub.h"

#include "arch/aarch64/instructions.h"

#include <stddef.h>

_Static_assert(offsetof(struct call_frame, errno_location) == 56 && offsetof(struct call_frame, home) == 88 &&
                   offsetof(struct call_frame, running) == 352,
               "change the offsets in call_stub");

// x19 is the frame. It ends by way of the system call stub, which restores x0 to x5 and x8. A tracer cannot
// set x7 at a system call, so all the others are restored before the last one.
__asm__(".pushsection .rodata\n"
        ".balign 4\n"
        ".globl call_stub, call_stub_done, call_stub_end\n"
        "call_stub:\n"
        "    str x19, [x19, #352]\n"
        "    ldr x0, [x19, #80]\n"
        "    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        "    str q\\n, [x0, #16 * \\n]\n"
        "    .endr\n"
        "    mrs x22, fpcr\n"
        "    mrs x23, fpsr\n"
        "    mrs x24, nzcv\n"
        "    msr fpcr, xzr\n" // the default rounding, and no traps
        "    mov x29, #0\n"
        "    sub sp, sp, #16\n"
        "    mov x20, sp\n" // where errno is: for now, nowhere that matters
        "    ldr x16, [x19, #56]\n"
        "    cbz x16, 1f\n"
        "    blr x16\n"
        "    mov x20, x0\n"
        "1:  ldr w21, [x20]\n"
        "    ldp x0, x1, [x19, #8]\n"
        "    ldp x2, x3, [x19, #24]\n"
        "    ldp x4, x5, [x19, #40]\n"
        "    mov x6, #0\n"
        "    mov x7, #0\n"
        "    ldr x16, [x19]\n"
        "    blr x16\n"
        "    str x0, [x19, #72]\n"
        "    str w21, [x20]\n"
        "    ldr x0, [x19, #80]\n"
        "    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        "    ldr q\\n, [x0, #16 * \\n]\n"
        "    .endr\n"
        "    msr fpcr, x22\n"
        "    msr fpsr, x23\n"
        "    msr nzcv, x24\n"
        "    add x0, x19, #88\n"
        "    add x1, x19, #64\n"
        "    .irp n, 6,7,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
        "    ldr x\\n, [x0, #8 * \\n]\n"
        "    .endr\n"
        "    ldp x2, x4, [x0, #8 * 31]\n"
        "    mov sp, x2\n"
        "    mov x8, #135\n" // rt_sigprocmask(SIG_SETMASK, &frame->signal_mask, NULL, 8)
        "    mov x0, #2\n"
        "    mov x2, #0\n"
        "    mov x3, #8\n"
        "    svc #0\n"
        "call_stub_done:\n"
        "    str xzr, [x1, #352 - 64]\n" // frame->running: the system call stub may soon be replaced
        "    ret x4\n"
        "call_stub_end:\n"
        ".popsection");

struct registers call_stub_enter(struct call_frame *frame, const struct registers *regs, uint64_t code,
                                 uint64_t address, uint64_t way_home)
{
    memcpy(frame->home, regs->cpu.regs, sizeof regs->cpu.regs);
    frame->home[X_STACK] = regs->cpu.sp;
    frame->home[X_STACK + 1] = way_home;
    struct registers entered = *regs;
    registers_set_pc(&entered, code);
    entered.cpu.sp = entered.cpu.regs[19] = address;
    return entered;
}
