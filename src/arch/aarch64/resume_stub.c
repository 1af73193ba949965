#include "arch/resume_stub.h"

#include "arch/aarch64/instructions.h"
#include "arch/aarch64/liveness.h"
#include "arch/restart.h"

#include <stddef.h>

_Static_assert(sizeof(struct transfer_step) == 64 &&
                   offsetof(struct resume_frame, rest.highest_error) == 112 &&
                   offsetof(struct resume_frame, rest.steps) == 128 && SYS_ppoll == 73,
               "change the offsets in resume_stub");

#define X_STEP 19
#define X_COUNT 20
#define X_FRAME_BASE 21
#define FLAGS 0xf0000000ULL

// It leaves by the two scratch registers.
__asm__(".pushsection .rodata\n"
        ".balign 4\n"
        ".globl resume_stub, resume_stub_returned, resume_stub_end\n"
        "resume_stub:\n"
        "    svc #0\n"
        "resume_stub_returned:\n"
        "    cmn x0, #512\n" // a recvmmsg that was cut leaves ERESTARTSYS as the socket's next error
        "    add x16, x21, #128\n"
        "    csel x19, x16, x19, eq\n"
        "    b.eq 1f\n"
        "    cmn x0, #4\n" // of ppoll's results, only EINTR ends the transfer
        "    sub x16, x8, #73\n"
        "    ccmp x16, #0, #0, ne\n"
        "    b.eq 5f\n"
        "    ldr x16, [x21, #112]\n"
        "    cmp x0, x16\n"
        "    b.le 3f\n"
        "    cmp x0, #0\n"
        "    b.le 2f\n"
        "    add x20, x20, x0\n"
        "    ldr x16, [x19, #56]\n"
        "    cmp x0, x16\n"
        "    b.ne 2f\n"
        "5:  add x19, x19, #64\n"
        "1:  ldp x8, x0, [x19]\n"
        "    ldp x1, x2, [x19, #16]\n"
        "    ldp x3, x4, [x19, #32]\n"
        "    ldr x5, [x19, #48]\n"
        "    b resume_stub\n"
        "2:  mov x0, x20\n"
        "3:  ldp x1, x2, [x21, #16]\n"
        "    ldp x3, x4, [x21, #32]\n"
        "    ldp x5, x19, [x21, #48]\n"
        "    ldp x17, x8, [x21, #96]\n"
        "    mov x16, sp\n"
        "    sub x20, x17, x16\n" // how far the frame has moved the stack pointer
        "    ldp x16, x17, [x21, #80]\n"
        "    msr nzcv, x16\n"
        "    mov x16, x21\n"
        "    cbz x20, 4f\n"
        "    ldp x20, x21, [x16, #64]\n"
        "    stlrb wzr, [x16]\n"    // RESUME_FINISHED
        "    ldr x16, [x16, #96]\n" // nobody else takes a frame on this stack
        "    mov sp, x16\n"
        "    ret x17\n"
        "4:  ldp x20, x21, [x16, #64]\n"
        "    stlrb wzr, [x16]\n"
        "    ret x17\n"
        "resume_stub_end:\n" RESUME_STUB_MUST_FIT ".popsection");

bool resume_stub_can_return(const struct memory *memory, uint64_t pc)
{
    return (dead_registers(memory, pc, 0, true) >> X_SCRATCH & 3) == 3;
}

uint64_t resume_stub_count(const struct registers *regs)
{
    return regs->cpu.regs[X_COUNT];
}

uint64_t resume_stub_frame(const struct registers *regs)
{
    return regs->cpu.regs[X_FRAME_BASE];
}

// As if that call had just returned to `pc`, with the result that is there.
static void load_call(struct registers *regs, uint64_t pc, uint64_t number, const uint64_t *args)
{
    struct syscall call = {.number = (long)number};
    uint64_t result = (uint64_t)registers_result(regs);
    memcpy(call.args, args, sizeof call.args);
    registers_load_syscall(regs, pc, &call);
    regs->cpu.regs[0] = result;
}

void resume_frame_save(struct resume_frame *frame, const struct registers *regs)
{
    *frame = (struct resume_frame){
        .borrowed = {regs->cpu.regs[X_STEP], regs->cpu.regs[X_COUNT], regs->cpu.regs[X_FRAME_BASE]},
        .flags = regs->cpu.pstate & FLAGS,
        .pc = regs->cpu.pc,
        .sp = regs->cpu.sp,
        .state = RESUME_PENDING,
        .number = regs->cpu.regs[X_CALL_NUMBER]};
    memcpy(frame->args, registers_syscall(regs).args, sizeof frame->args);
}

void resume_frame_restore(const struct resume_frame *frame, struct registers *regs)
{
    load_call(regs, frame->pc, frame->number, frame->args);
    regs->cpu.regs[X_STEP] = frame->borrowed[0];
    regs->cpu.regs[X_COUNT] = frame->borrowed[1];
    regs->cpu.regs[X_FRAME_BASE] = frame->borrowed[2];
    regs->cpu.pstate = (regs->cpu.pstate & ~FLAGS) | (frame->flags & FLAGS);
    regs->cpu.sp = frame->sp;
}

void resume_stub_enter(struct registers *regs, uint64_t stub, const struct resume_frame *frame,
                       uint64_t address, bool on_stack, uint64_t done)
{
    const struct transfer_step *first = frame->rest.steps;
    load_call(regs, stub + SYSCALL_BYTES, first->number, first->args);
    regs->cpu.sp = on_stack ? address : frame->sp;
    regs->cpu.regs[X_FRAME_BASE] = address;
    regs->cpu.regs[X_STEP] = address + offsetof(struct resume_frame, rest.steps);
    regs->cpu.regs[X_COUNT] = done;
    restart_unless_handled(regs);
}
